"""Turns events and state into HTML."""
