"""Answer a finished run's questions with no memory, with what the system recalled, and with the labelled evidence."""
