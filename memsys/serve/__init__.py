"""memsys for any agent: an HTTP API with a review page, and an MCP server."""
