"""Fills a worktree's folder. A crash at any point is mended by doing it again."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from broker.workspaces.git.isolated import isolated_git, records_git, require_no_links
from broker.workspaces.worktrees import branches, carried, folders, included, submodules
from broker.workspaces.worktrees.record import Worktree
from tools.common import durable
from tools.common.folders import remove_all

SECONDS = 600
POLL_SECONDS = 0.2
LOCK_REASON = "Moorage manages this worktree. Clean it up in /settings."


def check_out(worktree: Worktree, source: Path, private: Collection[Path]) -> None:
    """Makes what is missing of a worktree. Ignored files and submodules come from the checkout `source`.

    Raises GitError, OSError or RequestError.
    """
    if not worktree.is_checked_out():
        _fill(worktree, source, private)
    if worktree.kept.exists():
        folders.move_into(worktree.kept, worktree.path)


def clear(worktree: Worktree) -> None:
    """Removes the folder, and git's note of it. Whatever work it held must have been saved."""
    if worktree.status == "making":
        _wait_for_git(worktree.path)
    elif worktree.status == "removed" and os.path.lexists(worktree.path):  # Somebody has written there since.
        worktree.kept.mkdir(exist_ok=True)
        folders.move_into(worktree.path, worktree.kept)
        if os.path.lexists(worktree.path):
            folders.move_aside(worktree.path, worktree.kept / worktree.name)
        durable.sync_tree(worktree.kept)
    remove_all(worktree.path)
    remove_all(worktree.git_dir)


def _fill(worktree: Worktree, source: Path, private: Collection[Path]) -> None:
    project, branch = records_git(source), worktree.saved_on or worktree.branch
    require_no_links(worktree.checkout)
    began = time.time()
    clear(worktree)
    branches.remove_stale_lock(worktree.common_dir, branch)
    if not branches.tip_of(project, branch):  # It is new, or the person has merged and deleted it.
        base = None if worktree.status == "making" else branches.tip_of(project, worktree.base)
        project.run("branch", "--no-track", "--", branch, base or worktree.start)
    branches.require_free(project, branch)
    worktree = worktree.save(status="making")
    # Locked, or git would prune it wherever it cannot see the folder, as in another session's sandbox.
    add = ("worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", LOCK_REASON)
    project.run(*add, "--", str(worktree.path), branch)
    durable.sync_tree(worktree.git_dir)  # With an empty file there, git refuses to work in the whole repository.
    with isolated_git(worktree.path) as git:
        git.run("read-tree", "--reset", "-u", "HEAD", seconds=SECONDS)
    carried.bring(worktree)
    submodules.clone_all(source, worktree.path, worktree.kept, may_link=worktree.is_git_writable)
    included.copy(source, worktree, private)
    # Files that a power cut had emptied would later be committed as the session's work.
    durable.sync_tree(worktree.path)
    durable.sync_tree(worktree.common_dir, since=began)
    worktree.save(status="ready", saved_on=None)


def _wait_for_git(folder: Path) -> None:
    """Waits for a git that a killed server has left writing to the folder."""
    deadline = time.monotonic() + SECONDS
    while folder.exists() and "git" in folders.programs_in(folder) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
