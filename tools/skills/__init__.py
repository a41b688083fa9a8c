"""Skills: folders of instructions in the Agent Skills format, and the limits that they put on a turn."""
