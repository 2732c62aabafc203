"""The process that holds the models and serves the plug-in's requests."""
