"""Finds what the person and the project have set up for a session, such as instruction files."""
