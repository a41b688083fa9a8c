"""Works out a new worktree from the folder that it starts from, and refuses what git cannot do."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from broker.errors import RequestError
from broker.workspaces.worktrees import branches, checkout, record
from broker.workspaces.worktrees.git import Git
from broker.workspaces.worktrees.record import Worktree
from tools.files.work_tree import repository_of

FIRST_PORT, PORTS_EACH = 21000, 10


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


@dataclass(frozen=True)
class Source:
    """The checkout that a worktree starts from, which may itself be one of Moorage's worktrees."""

    git: Git
    project_top: Path
    subfolder: Path

    @classmethod
    def of(cls, root: Path, folder: str) -> "Source":
        """Raises RequestError for a folder of which there can be no worktree."""
        top = repository_of(Path(folder))
        own = record.read(top) if top and top.parent == root else None
        git = Git(top, own.git_dir if own else top / ".git") if top else None
        if git is None or git.ask("rev-parse", "--git-dir") is None:
            raise RequestError("bad_worktree", f"A worktree needs a git repository, and {folder} is not in one.")
        if not git.commit_of("HEAD"):
            raise RequestError("bad_worktree", f"A worktree starts from a commit, and {git.top} has none yet.")
        subfolder = Path(folder).relative_to(git.top)
        if subfolder.parts and not git.ask("rev-parse", "--verify", "--quiet", f"HEAD:{subfolder}"):
            raise RequestError("bad_worktree", f"Nothing in {folder} is committed, so a worktree would not have it.")
        return cls(git, own.top if own else git.top, subfolder)


def folder_for(root: Path, source: Source, session: str) -> Path:
    """Names the folder after the project. The names differ, since Docker Compose and others go by them."""
    return root / f"{branches.slug(source.project_top.name) or 'project'}-{_short(session)}"


def plan(root: Path, source: Source, request: WorktreeRequest) -> Worktree:
    """Returns the worktree for a request, and records it if it is new. Call it for one request at a time."""
    path, git = folder_for(root, source, request.session), source.git
    if known := record.read(path):
        return known
    common_dir, everyone = git.common_dir(), record.read_all(root)
    siblings = {each.branch: each for each in everyone if each.common_dir == common_dir}
    if request.branch in siblings and git.tip_of(request.branch):  # Git checks a branch out only once.
        return siblings[request.branch]
    if request.branch:
        branch, start = request.branch, branches.existing(git, request.branch)
        checkout.require_free(git, branch)
    else:
        words = branches.slug(request.hint) or _short(request.session)
        branch, start = branches.new_name(git, words, siblings), git.text("rev-parse", "HEAD")
    if os.path.lexists(path):
        raise RequestError("bad_worktree", f"{path} is in the way of the worktree.")
    ports = {each.port for each in everyone}
    return Worktree(
        path=path,
        top=source.project_top,
        common_dir=common_dir,
        branch=branch,
        base=git.current_branch(),
        start=start,
        owns_branch=not request.branch,
        port=next(port for port in range(FIRST_PORT, 2**16, PORTS_EACH) if port not in ports),
        is_git_writable=request.is_git_writable,
    ).save()


def _short(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()[:8]
