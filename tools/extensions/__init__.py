"""Tools that a person adds: Python files and MCP servers."""
