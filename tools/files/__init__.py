"""Reading, changing and searching files."""
