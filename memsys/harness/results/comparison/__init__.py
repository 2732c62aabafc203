"""Runs side by side: which may be compared, the paired tests, and the tables and plot."""
