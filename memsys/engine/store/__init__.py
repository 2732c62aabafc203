"""The record of truth. Everything else is derived from it."""
