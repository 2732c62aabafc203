"""A run's files, its report and its place in MLflow and the leaderboard."""
