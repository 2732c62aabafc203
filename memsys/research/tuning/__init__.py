"""Search a system's parameters, or the engine's weights and thresholds, under leak and staleness constraints."""
