"""Turn chat logs into cases."""
