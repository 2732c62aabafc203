"""Hermes' past conversations: importing them, searching them and forgetting in them."""
