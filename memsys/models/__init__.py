"""Fetch, convert and run neural models, for the engine and the harness alike."""
