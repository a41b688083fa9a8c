"""A browser that the agent drives and the person can watch."""
