"""Sub-agents: starts a session's children, and keeps their logs and their parent's in step."""
