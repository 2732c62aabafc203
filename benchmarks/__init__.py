"""`make bench`: speed and memory beside the peers, against the targets. A maintainer's tool, for Linux."""
