"""Measures what takes the space in a home and its database, and frees it."""
