"""In-memory indexes, loaded from the store."""
