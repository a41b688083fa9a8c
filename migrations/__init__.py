"""The database's schema history, run at start."""
