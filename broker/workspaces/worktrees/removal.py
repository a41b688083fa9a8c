"""Removes a worktree's folder, and at last its branch and its record, once nothing would be lost."""

import os
import time

from broker.errors import ConflictError
from broker.workspaces.git.isolated import Checkout, records_git, require_no_links
from broker.workspaces.git.process import Git
from broker.workspaces.worktrees import branches, checkout, folders, leftovers, record
from broker.workspaces.worktrees.record import Worktree
from tools.common import durable

WRITEBACK_SECONDS = 60
"""What the session committed itself may not be on the disk for this long."""


def clean_up(worktree: Worktree, *, is_needed: bool) -> None:
    """Saves the work and removes the folder. One that `is_needed` by a session can be checked out again.

    Raises GitError, OSError or RequestError, and then leaves the folder.
    """
    require_no_links(worktree.checkout)
    if worktree.is_checked_out():
        began = time.time()
        branches.remove_stale_lock(worktree.common_dir, worktree.branch)
        saved_on = _save(worktree, is_needed=is_needed)
        durable.sync_tree(worktree.common_dir, since=began - WRITEBACK_SECONDS)
        durable.sync_tree(worktree.kept)
        worktree = worktree.save(status="removing", saved_on=saved_on)
    if worktree.status != "removed" or os.path.lexists(worktree.path):
        checkout.clear(worktree)
        worktree = worktree.save(status="removed")
    if not is_needed:
        _delete_merged_branch(worktree)
        if not worktree.kept.exists():
            worktree.forget()


def is_merged(git: Git, worktree: Worktree) -> bool:
    """Says whether the branch has no commit that its base lacks."""
    tip, base = branches.tip_of(git, worktree.branch), branches.tip_of(git, worktree.base)
    if tip is None:
        return True
    if base:
        return git.find("merge-base", "--is-ancestor", tip, base) is not None
    holders = git.text("for-each-ref", "--count=2", "--format=x", "--contains", tip, "refs/heads/").split()
    return len(holders) > 1 and (tip == worktree.start or _is_in_head(git, tip))


def project_git(worktree: Worktree) -> Git | None:
    """Returns git for the project's branches, unless the project has been moved or deleted."""
    found = Checkout.around(worktree.top)
    return records_git(worktree.top) if found and found.common_dir == worktree.common_dir else None


def _is_in_head(git: Git, commit: str) -> bool:
    return git.find("merge-base", "--is-ancestor", commit, "HEAD") is not None


def _save(worktree: Worktree, *, is_needed: bool) -> str | None:
    if leftovers.is_linked(worktree):
        return leftovers.save(worktree)
    if is_needed:
        raise ConflictError("worktree_in_use", f"Its repository is no longer in {worktree.top}, so the folder stays.")
    worktree.kept.mkdir(exist_ok=True)
    folders.move_aside(worktree.path, worktree.kept / worktree.name)
    return None


def _delete_merged_branch(worktree: Worktree) -> None:
    git = project_git(worktree)
    others = (each for each in record.read_all(worktree.path.parent) if each.common_dir == worktree.common_dir)
    is_a_base = any(each.base == worktree.branch for each in others)
    if git and worktree.owns_branch and not is_a_base and is_merged(git, worktree):
        git.attempt("branch", "-D", "--", worktree.branch)  # Git refuses if the person has it checked out.
