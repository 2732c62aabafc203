"""Hermes' skills, and the search among them."""
