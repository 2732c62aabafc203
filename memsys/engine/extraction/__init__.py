"""From a conversation to the writes, corrections and withdrawals that the user meant."""
