"""Work out which writes a hit stands for: by ids, then by text, then by meaning."""
