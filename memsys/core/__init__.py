"""What every part shares: errors, records, time, checks and files. It imports nothing else of memsys."""
