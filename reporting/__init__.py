"""What writes `reports/results.md` and the README's tables. It is not part of the wheel."""
