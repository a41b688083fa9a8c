"""`moorage run`: a client of the running server, for a terminal or a script."""
