"""Reads a folder in which a server is at work."""

import os
from contextlib import suppress
from pathlib import Path


def live_contents(root):
    """The bytes of each file below a folder, by its path. Locks and temporary files may vanish meanwhile."""
    found = {}
    for path in (Path(parent, name) for parent, _, names in os.walk(root) for name in names):
        with suppress(FileNotFoundError):
            if path.is_file():
                found[path] = path.read_bytes()
    return found
