"""The reference memory engine. It imports nothing from the rest of memsys."""
