"""Carries a parent's uncommitted changes into its sub-agent's worktree, where they stay the parent's. It blocks.

They are noted as a tree that no commit holds. So a file that the sub-agent leaves alone enters no history through it.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from broker.workspaces.git.isolated import isolated_git, require_no_own_filter, syncing
from broker.workspaces.git.process import Git
from broker.workspaces.git.status import STATUS, parse_files
from broker.workspaces.git.trees import changed_paths, restore, with_files
from broker.workspaces.worktrees.record import Worktree
from tools.common.git import GitError, split_names
from tools.common.text import MB

MAX_FILES = 1000
MAX_FILE_BYTES = 10 * MB


def note(source: Path, start: str, private: Collection[Path]) -> str | None:
    """Returns the commit `start` with a checkout's uncommitted changes as a tree, or None if there are none."""
    hidden = tuple(os.path.join(place, "") for place in private if not source.is_relative_to(place))
    with syncing(source), isolated_git(source) as git:
        files = parse_files(split_names(git.run(*STATUS)))
        tracked_first = sorted(files, key=lambda name: files[name] == "untracked")
        names = [
            name
            for name in tracked_first
            if not f"{source / name}/".startswith(hidden) and (files[name] == "deleted" or _is_small(source / name))
        ][:MAX_FILES]
        try:
            require_no_own_filter(git, names)
        except GitError:  # What the filter encrypts would be stored in plain.
            return None
        return _with_files(git, start, names) if names else None


def bring(worktree: Worktree) -> None:
    """Puts the changes into a fresh checkout, apart from those to files that its branch has changed since."""
    with isolated_git(worktree.path) as git:
        if worktree.carried and (names := _names(git, worktree)):
            restore(git, "--worktree", worktree.carried, names)


def untouched(worktree: Worktree) -> set[str]:
    """Returns the paths whose uncommitted changes are still all the parent's."""
    if not worktree.carried:
        return set()
    with isolated_git(worktree.path) as git:
        names = _names(git, worktree)
        small = {name for name in names if _is_small(git.folder / name) or not os.path.lexists(git.folder / name)}
        if not small:
            return set()
        return small - changed_paths(git, worktree.carried, _with_files(git, worktree.carried, small))


def _names(git: Git, worktree: Worktree) -> set[str]:
    if not (worktree.carried and git.find("cat-file", "-t", worktree.carried)):  # In time, git prunes the tree.
        return set()
    return changed_paths(git, worktree.start, worktree.carried) - changed_paths(git, worktree.start, "HEAD")


def _with_files(git: Git, tree: str, names: Iterable[str]) -> str:
    """Returns a tree with these paths as they are on the disk now."""
    return with_files(git, tree, {name: _is_small(git.folder / name) for name in names})


def _is_small(path: Path) -> bool:
    """Says whether a path is a link or a file that is small enough, with no link on the way to it."""
    try:
        is_plain = os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file())
        return is_plain and path.lstat().st_size <= MAX_FILE_BYTES
    except OSError:
        return False
