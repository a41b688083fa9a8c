"""Starts a run when another service sends a signed request."""
