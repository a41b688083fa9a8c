"""Reports on a session's repository, and on what a commit, a merge or a push would do. It changes nothing."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from broker.errors import ConflictError, NotFoundError, TooLargeError
from broker.sessions.changes import ChangeQueries
from broker.sessions.git.access import GitAccess
from broker.state.session import State
from broker.workspaces.checkpoints.net_changes import NetChange
from broker.workspaces.checkpoints.working_files import read_file
from broker.workspaces.files.service import FileService
from broker.workspaces.git import differences, push
from broker.workspaces.git.differences import Difference, Scope
from broker.workspaces.git.isolated import has_identity
from broker.workspaces.git.merge import MergePlan, plan_merge
from broker.workspaces.git.pull_request import GitHubProject
from broker.workspaces.git.status import GitStatus, GitWorkspace
from tools.common.text import valid

COMMITS_LISTED = 20


@dataclass(frozen=True)
class CommitPreview:
    status: GitStatus
    files: list[Difference]
    own: set[str]
    """The paths that a commit takes unless it is told otherwise."""
    has_identity: bool


class GitQueries:
    """Every method raises NoRepositoryError outside a repository, and ConflictError if git fails."""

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
            return status, differences.differences(workspace, status, "uncommitted"), has_identity(workspace.git)

        status, files, is_known = await self._access.run(state, look)
        files = [each for each in files if status.files[each.path] != "repository"]
        return CommitPreview(status, files, set(await self.own_paths(state, status)), is_known)

    async def plan_merge(self, state: State, status: GitStatus, into: str | None = None) -> MergePlan:
        """Works out the merge of the branch that is checked out, by default into the one that it came from."""
        if not (status.branch and status.head):
            raise ConflictError("no_branch", "No branch with a commit is checked out.")
        branch, target = status.branch, into or state.base or (status.base and status.base.name)
        if not target or target == branch:
            raise ConflictError("no_branch", valid(f"{branch} has no base. Choose a branch to merge it into."))
        if target not in status.branches:
            raise ConflictError("no_branch", f"The branch {target} is gone. Choose another to merge into.")
        checkout = await self._access.checkout(state)
        return await self._access.in_thread(lambda: plan_merge(checkout, branch, target))

    async def destination(self, state: State, status: GitStatus) -> push.Destination:
        checkout = await self._access.checkout(state)

        def find() -> push.Destination:
            writable = [self._access.home.resolve(), *(each.top for each in checkout.siblings())]
            return push.destination(checkout, status, writable)

        return await self._access.in_thread(find)

    async def github_project(self, state: State, status: GitStatus) -> GitHubProject | None:
        """Returns the project in which a pull request can be opened, if `gh` is signed in to it."""
        if not (status.base and (remote := status.remote)):
            return None
        checkout = await self._access.checkout(state)
        return await self._access.in_thread(lambda: GitHubProject.of(checkout, remote))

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
