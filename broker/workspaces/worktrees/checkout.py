"""Makes a worktree's folder. Each step can be repeated, so a crash at any point is mended by doing it again."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from broker.errors import RequestError
from broker.workspaces.worktrees import included
from broker.workspaces.worktrees.git import Git
from broker.workspaces.worktrees.record import Worktree

LOCK_REASON = "Moorage manages this worktree. Clean it up in /settings."


def project_git(worktree: Worktree) -> Git:
    """Returns git for the project's branches. They outlive the project's folder if that was itself a worktree."""
    return Git(worktree.top if worktree.top.is_dir() else worktree.common_dir, worktree.common_dir)


def check_out(worktree: Worktree, source: Git, may_read: included.MayRead) -> Worktree:
    """Fills the folder from the branch, and with the included files of the checkout `source`. Raises GitError."""
    project, branch = project_git(worktree), worktree.saved_on or worktree.branch
    worktree = worktree.save(is_checked_out=False)
    remove(worktree)
    if not project.tip_of(branch):
        start = worktree.base and project.tip_of(worktree.base) if worktree.saved_on else None
        project.run("branch", "--no-track", "--", branch, start or worktree.start)
    require_free(project, branch)
    # Locked, or git would prune it wherever it cannot see the folder, as in another session's sandbox.
    add = ("worktree", "add", "--quiet", "--no-checkout", "--lock", "--reason", LOCK_REASON)
    project.run(*add, "--", str(worktree.path), branch)
    Git(worktree.path, worktree.git_dir).run("read-tree", "--reset", "-u", "HEAD")
    if not os.path.lexists(worktree.kept):
        included.copy(source, worktree.top, worktree.path, may_read)
    return worktree.save(is_checked_out=True, saved_on=None)


def require_free(project: Git, branch: str) -> None:
    if folder := project.checked_out().get(branch):
        raise RequestError(
            "bad_worktree", f"The branch {branch} is checked out in {folder}. Work there, or switch it to another."
        )


def remove(worktree: Worktree) -> None:
    """Removes the folder, and git's note of it. Whatever work it held must have been saved."""
    remove_tree(worktree.path)
    remove_tree(worktree.git_dir)


def remove_tree(folder: Path) -> None:
    """Removes a folder, even with read-only folders in it, as Go's and Bazel's caches have."""
    if folder.is_symlink():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        for parent, folders, _ in os.walk(folder):
            for path in (Path(parent, name) for name in folders):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
