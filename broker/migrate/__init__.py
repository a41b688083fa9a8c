"""Moves a home from SQLite into PostgreSQL, and seals its keys anew."""
