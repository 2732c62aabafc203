"""Memory systems that run in a process of their own, behind one small protocol."""
