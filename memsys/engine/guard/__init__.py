"""What may be stored at all: secrets, sensitive data, planted instructions and hidden text."""
