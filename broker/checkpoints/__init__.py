"""Copies of the workspace around each turn, what changed between them, and the way back."""
