"""Language: normalising, tokenising, dates and models."""
