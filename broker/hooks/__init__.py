"""Finds hooks in Claude Code's format, and translates to and from what their scripts expect."""
