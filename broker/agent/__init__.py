"""What a working session does: the loop and its steps."""
