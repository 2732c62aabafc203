"""The parts of a run. Each measures one subject, and can be run alone."""
