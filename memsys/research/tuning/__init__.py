"""Search the engine's weights and thresholds with Optuna, under leak and staleness constraints."""
