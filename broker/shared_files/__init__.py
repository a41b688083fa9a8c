"""Keeps the person's skills, agents, instructions and memory the same in the homes of all machines."""
