"""The `memory` tool, and the changes that it makes to the text of a memory file."""
