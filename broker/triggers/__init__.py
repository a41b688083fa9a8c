"""Starts work while nobody watches: at set times, or when another service calls."""
