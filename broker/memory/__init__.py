"""Keeps what the agent remembers between sessions, and searches past sessions for it."""
