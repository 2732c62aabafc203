"""Labelled examples of each task, from train splits alone, and only of data whose licence allows any use."""
