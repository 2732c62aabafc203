"""From the record of a replay to counts, measures and intervals."""
