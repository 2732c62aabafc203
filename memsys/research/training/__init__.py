"""Fit the engine's classifiers and fusion weights with scikit-learn, on training data alone."""
