"""MCP servers as the person manages them: sign-ins, edits from the page, and each project's own servers."""
