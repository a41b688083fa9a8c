"""Copies the ignored files that a project needs, such as `.env`, into a new worktree."""

import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from broker.workspaces.git.isolated import isolated_git
from broker.workspaces.git.process import Git
from broker.workspaces.worktrees.record import Worktree
from tools.common.git import split_names
from tools.errors import ToolError
from tools.files.disk import open_regular

FILE = ".worktreeinclude"
AGENT_SETUP = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".claude", ".agents", ".mcp.json")
"""These are always copied if they are ignored, or the session would lack the person's instructions and hooks."""
MAX_PATTERN_BYTES = 2**16
LIST_UNTRACKED = ("ls-files", "-z", "--others")


def copy(source: Path, worktree: Worktree, private: Collection[Path]) -> None:
    """Copies the files of a checkout that are both ignored and named, apart from those in a `private` place."""
    with isolated_git(source) as git:
        names = _names(git, _read(source / FILE) or _read(worktree.top / FILE))
        names += split_names(git.run(*LIST_UNTRACKED, "--ignored", "--exclude-standard", "--", *AGENT_SETUP))
    hidden = tuple(os.path.join(place, "") for place in private if not source.is_relative_to(place))
    for name in (each for each in names if not each.endswith("/")):  # A nested repository ends in a slash.
        original, copied = source / name, worktree.path / name
        if f"{original}/".startswith(hidden) or os.path.lexists(copied) or os.path.lexists(worktree.kept / name):
            continue
        if os.path.realpath(copied.parent) == str(copied.parent):  # A link on the branch could lead anywhere.
            with suppress(FileNotFoundError, NotADirectoryError, FileExistsError, PermissionError, ToolError):
                _copy_file(original, copied)


def _names(git: Git, patterns: bytes | None) -> list[str]:
    if patterns is None:  # Ignored folders are not entered: a package's `.env` is none of the project's.
        found = split_names(git.run(*LIST_UNTRACKED, "--ignored", "--exclude-standard", "--directory"))
        return [name for name in found if f"{name.rpartition('/')[2]}.".startswith(".env.")]
    named = split_names(git.run(*LIST_UNTRACKED, "--ignored", "--exclude-from=/dev/stdin", input=patterns))
    not_ignored = set(split_names(git.run(*LIST_UNTRACKED, "--exclude-standard")))
    return [name for name in named if name not in not_ignored]


def _read(path: Path) -> bytes | None:
    try:
        with open_regular(path) as file:
            content = file.read(MAX_PATTERN_BYTES)
    except (OSError, ToolError):
        return None
    is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    return (content.decode("utf-16", "replace").encode() if is_wide else content) + b"\n"


def _copy_file(original: Path, copied: Path) -> None:
    copied.parent.mkdir(parents=True, exist_ok=True)
    if original.is_symlink():
        copied.symlink_to(original.readlink())
        return
    with open_regular(original) as reading:
        status = os.fstat(reading.fileno())
        with open(os.open(copied, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(status.st_mode)), "wb") as writing:
            shutil.copyfileobj(reading, writing)
    os.utime(copied, ns=(status.st_atime_ns, status.st_mtime_ns))
