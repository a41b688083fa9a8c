"""Knows where other agents keep the person's set-up: in the home folder, unless a variable has moved it."""

import os
from pathlib import Path

MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}


def in_home(home: Path, name: str) -> Path:
    """Returns where a path such as `.claude/CLAUDE.md` is. The variables speak only of the home of this process."""
    folder, _, rest = name.partition("/")
    moved = os.path.expanduser(os.environ.get(MOVED_BY.get(folder, ""), ""))
    is_moved = os.path.isabs(moved) and home.resolve() == Path.home().resolve()
    return Path(moved, rest) if is_moved else home / name
