"""Carries a request or a socket to the machine that can answer it. A Moorage of one machine never loads this."""
