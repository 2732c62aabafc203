"""Every system that runs here, on the same cases."""
