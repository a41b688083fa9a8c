"""Owns the sessions. Knows nothing of HTTP or HTML."""
