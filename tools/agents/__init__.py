"""Sub-agents: the `task` tool, and the Markdown files that describe kinds of agent."""
