"""In-memory indexes, derived from the store and never saved."""
