"""Reports on a session's repository, and on what a commit, a merge or a push would do. It changes nothing."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from broker.errors import ConflictError, NotFoundError, TooLargeError
from broker.sessions.changes import ChangeQueries
from broker.sessions.git import differences
from broker.sessions.git.access import GitAccess
from broker.sessions.git.differences import Difference, Scope
from broker.state.session import State
from broker.workspaces.checkpoints.net_changes import NetChange
from broker.workspaces.checkpoints.working_files import read_file
from broker.workspaces.files.service import FileService
from broker.workspaces.git import outside_commit, push
from broker.workspaces.git.commit import require_resolved
from broker.workspaces.git.isolated import ANONYMOUS, Checkout, identity_of, records_git
from broker.workspaces.git.merge import MergePlan, plan_merge, try_merge
from broker.workspaces.git.pull_request import GitHubProject
from broker.workspaces.git.status import GitStatus, GitWorkspace
from tools.common.text import MB, valid

COMMITS_LISTED = 20
SIGN_IN_CACHE_SECONDS = 60
PREVIEWED_BYTES = 20 * MB


@dataclass(frozen=True)
class CommitPreview:
    status: GitStatus
    files: list[Difference]
    own: set[str]
    """The paths that a commit takes unless it is told otherwise."""
    has_identity: bool
    prefix: str
    """The way from the checkout's top, where a merge's paths begin, to the workspace."""
    is_outside: bool
    """Whether the session's sandbox cannot write the repository. The agent cannot commit then, and no hook runs."""
    obstacle: str | None
    """Why no commit can be made."""


class GitQueries:
    """Looks at repositories. Every method raises NoRepositoryError outside one, and ConflictError if git fails."""

    def __init__(self, access: GitAccess, changes: ChangeQueries, files: FileService) -> None:
        self._access = access
        self._changes = changes
        self._files = files

    async def status(self, state: State) -> GitStatus:
        return await self._access.run(state, lambda workspace: workspace.status(state.base))

    async def is_cleaned_up(self, state: State) -> bool:
        """Says whether the session's worktree has been removed for now. Any other method would bring it back."""
        worktree = await self._access.worktrees.at(state.workspace)
        return worktree is not None and worktree.status != "ready"

    async def names_on_branches(self, paths: Iterable[str]) -> dict[str, str]:
        """Renames those of some full paths that lie in a worktree, to its branch and the path from there."""
        found = {path: await self._access.worktrees.at(path) for path in paths if os.path.isabs(path)}
        return {path: f"{it.branch}/{Path(path).relative_to(it.path)}" for path, it in found.items() if it}

    async def differences(self, state: State, status: GitStatus, scope: Scope) -> list[Difference]:
        return await self._access.run(state, lambda workspace: differences.differences(workspace, status, scope))

    async def committed(self, state: State, status: GitStatus, changes: Sequence[NetChange]) -> set[str]:
        """Returns the paths of those of the session's changes that have been committed."""
        if all(change.path in status.files for change in changes):
            return set()
        return await self._access.run(state, lambda workspace: differences.committed(workspace, status, changes))

    async def blob(self, state: State, id: str) -> bytes:
        return await self._access.run(state, lambda workspace: differences.read_blob(workspace, id))

    async def working_file(self, state: State, path: str) -> bytes | None:
        """Returns a file's content or a link's target, or None if there is neither."""
        access = (await self._files.reader(state.session)).access

        def read() -> bytes | None:
            location = Path(os.path.normpath(access.workspace / path))
            if "\0" in path or access.root_of(location).kind != "workspace":
                raise NotFoundError("There is no such file.")
            try:
                file = read_file(location)
            except OSError:
                raise TooLargeError("Too large to compare here, or not a regular file.") from None
            return file.content if file else None

        return await self._access.in_thread(read)

    async def own_paths(self, state: State, status: GitStatus) -> list[str]:
        """Returns the uncommitted files that the session changed. In its own worktree, that is all of them."""
        if state.branch or not status.files:
            return status.committable
        own = {change.path for change in (await self._changes.review(state)).changes if change.is_own}
        return [path for path in status.committable if path in own]

    async def preview_commit(self, state: State) -> CommitPreview:
        def look(workspace: GitWorkspace) -> tuple[GitStatus, list[Difference], bool]:
            status = workspace.status(state.base)
            files = differences.differences(workspace, status, "uncommitted")
            return status, files, identity_of(records_git(workspace.folder)) != ANONYMOUS

        status, files, is_known = await self._access.run(state, look)
        files = [each for each in files if status.files[each.path] != "repository"]
        checkout = await self._access.checkout(state)
        is_outside = await self._access.sandbox_apart(state, checkout) is not None
        return CommitPreview(
            status,
            files,
            own=set(await self.own_paths(state, status)),
            has_identity=is_known,
            prefix=checkout.prefix_of(Path(state.workspace)),
            is_outside=is_outside,
            obstacle=await self._access.in_thread(lambda: outside_commit.obstacle(checkout)) if is_outside else None,
        )

    async def plan_merge(
        self, state: State, status: GitStatus, into: str | None = None, *, committing: Sequence[str] = ()
    ) -> MergePlan:
        """Works out the merge of the branch that is checked out, by default into the one that it came from.

        With `committing`, it is the merge that would follow a commit of those files, and only shows what is in the way.
        """
        if not (status.branch and status.head):
            raise ConflictError("no_branch", "No branch with a commit is checked out.")
        branch, target = status.branch, into or state.base or (status.base and status.base.name)
        if not target or target == branch:
            raise ConflictError("no_branch", valid(f"{branch} has no base. Choose a branch to merge it into."))
        if target not in status.branches:
            raise ConflictError("no_branch", f"The branch {target} is gone. Choose another to merge into.")
        checkout, worktree = await self._access.checkout(state), await self._access.worktrees.at(state.workspace)
        began = (worktree.start, worktree.carried) if worktree and worktree.carried else None
        if not committing:
            return await self._access.in_thread(lambda: plan_merge(checkout, branch, target, began))
        require_resolved(status)
        prefix = checkout.prefix_of(Path(state.workspace))
        files = {prefix + path: status.files[path] != "deleted" for path in committing}
        return await self._access.in_thread(lambda: try_merge(checkout, branch, target, began, files))

    async def preview_merge(self, state: State, status: GitStatus, into: str | None) -> MergePlan:
        """Tries the merge with the smallest uncommitted files, since git takes half a minute for each GB."""
        paths = await self._access.in_thread(lambda: _smallest(Path(state.workspace), status.committable))
        return await self.plan_merge(state, status, into, committing=paths)

    async def destination(self, state: State, status: GitStatus) -> push.PushTarget:
        checkout = await self._access.checkout(state)

        def find() -> push.PushTarget:
            writable = [self._access.home.resolve(), *(each.top for each in checkout.siblings())]
            return push.destination(checkout, status, writable)

        return await self._access.in_thread(find)

    async def github_project(self, state: State, status: GitStatus) -> GitHubProject | None:
        """Returns the project in which a pull request can be opened, if `gh` is signed in to it."""
        if not (status.base and (remote := status.remote)):
            return None
        checkout = await self._access.checkout(state)
        return await self._access.in_thread(lambda: GitHubProject.of(checkout, remote))

    async def has_github(self, state: State, status: GitStatus) -> bool:
        """Says whether there is such a project, as of the last minute. The Changes tab asks after every step."""
        if not (status.base and (remote := status.remote)):
            return False
        checkout, period = await self._access.checkout(state), time.monotonic() // SIGN_IN_CACHE_SECONDS
        return await self._access.in_thread(lambda: _has_github(checkout, remote, period))

    async def messages(self, state: State, status: GitStatus, since: str | None) -> list[str]:
        """Returns the messages of the latest commits that a ref lacks, newest first."""
        if status.head is None:
            return []
        log = ("log", "-z", "--no-show-signature", "--no-merges", "--format=%B", f"--max-count={COMMITS_LISTED}")
        commits = f"{since}..{status.head}" if since else status.head
        with suppress(ConflictError):
            output = await self._access.run(state, lambda workspace: workspace.git.run(*log, commits, "--"))
            return [valid(each.decode(errors="replace")).strip() for each in output.split(b"\0")[:-1]]
        return []


@lru_cache(maxsize=32)
def _has_github(checkout: Checkout, remote: str, period: float) -> bool:
    return GitHubProject.of(checkout, remote) is not None


def _smallest(folder: Path, paths: Iterable[str]) -> list[str]:
    """Returns as many of the files as fit into `PREVIEWED_BYTES`."""
    sizes = dict.fromkeys(paths, 0)
    for path in sizes:
        with suppress(OSError):  # It is deleted.
            sizes[path] = os.lstat(folder / path).st_size
    ordered = sorted(sizes, key=sizes.__getitem__)
    return ordered[: sum(total <= PREVIEWED_BYTES for total in accumulate(sizes[path] for path in ordered))]
