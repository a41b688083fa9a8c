"""Works out a new worktree from the folder that it starts from, and refuses what git cannot do."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from broker.errors import RequestError, require_fewer
from broker.workspaces.git.isolated import Checkout, records_git, require_no_links
from broker.workspaces.worktrees import branches, carried, record
from broker.workspaces.worktrees.record import Worktree

FIRST_PORT, END_PORT, PORTS_EACH = 21000, 32000, 10
MAX_WORKTREES = 1000


@dataclass(frozen=True)
class WorktreeRequest:
    session: str
    """The same session always gets the same worktree."""
    folder: str
    """The real path of the workspace that it starts from."""
    branch: str | None = None
    """An existing branch. Without one, a new branch is made."""
    hint: str = ""
    """Words for the new branch's name."""
    is_git_writable: bool = True
    carries_changes: bool = False
    """Whether a new branch gets the folder's uncommitted changes."""


@dataclass(frozen=True)
class Source:
    """The checkout that a worktree starts from, which may itself be one of Moorage's worktrees."""

    checkout: Checkout
    project_top: Path
    subfolder: Path

    @classmethod
    def of(cls, root: Path, folder: str) -> "Source":
        """Finds the checkout that a folder lies in. Raises RequestError if it can have no worktree."""
        checkout = Checkout.around(Path(folder))
        if checkout is None:
            raise RequestError("bad_worktree", f"A worktree needs a git repository, and {folder} is not in one.")
        git, subfolder = records_git(checkout.top), Path(folder).relative_to(checkout.top)
        if not git.commit_of("HEAD"):
            raise RequestError("bad_worktree", f"A worktree starts from a commit, and {checkout.top} has none yet.")
        if subfolder.parts and not git.find("rev-parse", "--verify", "--quiet", f"HEAD:{subfolder}"):
            raise RequestError("bad_worktree", f"Nothing in {folder} is committed, so a worktree would not have it.")
        own = record.read(checkout.top) if checkout.top.parent == root else None
        return cls(checkout, own.top if own else checkout.top, subfolder)


def plan(root: Path, source: Source, request: WorktreeRequest, private: Collection[Path]) -> Worktree:
    """Returns the worktree for a request, and records it if it is new. Call it for one request at a time."""
    # The folders' names differ, since Docker Compose and others go by them.
    path = root / f"{branches.slug(source.project_top.name) or 'project'}-{_short(request.session)}"
    if known := record.read(path):
        return known
    if os.path.lexists(path):
        raise RequestError("bad_worktree", f"{path} is in the way of the worktree.")
    require_no_links(source.checkout)
    git, everyone = records_git(source.checkout.top), record.read_all(root)
    siblings = {each.branch: each for each in everyone if each.common_dir == source.checkout.common_dir}
    if request.branch:
        branch, start = request.branch, branches.existing(git, request.branch)
        if branch in siblings:  # Git checks a branch out only once, so the sessions share the folder.
            return siblings[branch]
        branches.require_free(git, branch)
    else:
        words = branches.slug(request.hint) or _short(request.session)
        branch, start = branches.new_name(git, words, siblings), git.text("rev-parse", "HEAD")
    on_disk = sum(each.status != "removed" or each.kept.exists() for each in everyone)
    advice = "Clean some up in /settings, or delete their kept files."
    require_fewer("too_many_worktrees", on_disk, MAX_WORKTREES, "worktrees", advice)
    is_carrying = request.carries_changes and not request.branch
    ports = {each.port for each in everyone}
    return Worktree(
        path=path,
        top=source.project_top,
        common_dir=source.checkout.common_dir,
        branch=branch,
        base=branches.current(git),
        start=start,
        owns_branch=not request.branch,
        port=next((port for port in range(FIRST_PORT, END_PORT, PORTS_EACH) if port not in ports), FIRST_PORT),
        is_git_writable=request.is_git_writable,
        carried=carried.note(source.checkout.top, start, private) if is_carrying else None,
    ).save()


def _short(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()[:8]
