"""Shell commands that outlive the server."""
