"""Renders a shared session for guests."""
