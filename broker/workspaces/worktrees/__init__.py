"""Gives sessions git worktrees of their own, and removes those without losing work."""
