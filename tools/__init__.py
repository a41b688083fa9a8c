"""What the agent can do. Knows nothing of the broker."""
