"""Play cases to a system, and record every call."""
