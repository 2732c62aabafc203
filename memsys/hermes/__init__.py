"""memsys inside Hermes Agent: its memory files, session search, skills and the provider."""
