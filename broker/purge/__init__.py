"""Removes a text from all that is stored. This is the one exception to the append-only log."""
