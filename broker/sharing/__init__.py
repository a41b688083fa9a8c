"""Decides what of a session other people get, through a link or in an exported file."""
