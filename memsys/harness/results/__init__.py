"""A run's files, its report, its entry in MLflow and its comparison with other runs."""
