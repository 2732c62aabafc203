"""Hermes' two built-in files, `MEMORY.md` and `USER.md`."""
