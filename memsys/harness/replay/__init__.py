"""Play cases to a system, and record every call with the writes that its hits stand for."""
