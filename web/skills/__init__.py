"""What the pages show of skills."""
