"""The read path: filter, signals, fuse, rerank, select, context."""
