"""HTTP, WebSocket and the command line."""
