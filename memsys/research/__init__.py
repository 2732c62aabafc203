"""Tuning, training and experiments."""
