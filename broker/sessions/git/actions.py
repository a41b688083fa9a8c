"""Commits, merges, pushes and opens pull requests for the person, and logs each in the session."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from broker.agent import commit_message
from broker.errors import ConflictError, OtherMachineError, RequestError
from broker.protocol import events as e
from broker.sessions.git import differences
from broker.sessions.git.access import GitAccess
from broker.sessions.git.queries import GitQueries
from broker.sessions.registry import SessionRegistry
from broker.state.session import State
from broker.workspaces.checkpoints.tracker import Tracker
from broker.workspaces.git.commit import commit, save_identity
from broker.workspaces.git.isolated import Checkout
from broker.workspaces.git.merge import MergePlan, merge
from broker.workspaces.git.outside_commit import commit_outside
from broker.workspaces.git.push import push
from broker.workspaces.git.status import GitStatus
from tools.common.text import one_line, some_of, valid

SUBJECT_LENGTH = 200
DESCRIBED_FILES = 50
QUEUE_SECONDS = 60


@dataclass(frozen=True)
class CommitRequest:
    message: str
    names: Sequence[str] | None = None
    """The files, by default those that the session has changed."""
    identity: tuple[str, str] | None = None
    """A name and an address, which are saved in the repository's settings."""


class GitActions:
    """Changes a repository one action at a time, so a second click finds it done. Every method raises RequestError."""

    def __init__(self, access: GitAccess, queries: GitQueries, sessions: SessionRegistry, tracker: Tracker) -> None:
        self._access = access
        self._queries = queries
        self._sessions = sessions
        self._tracker = tracker
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def suggest_message(self, state: State, names: Sequence[str] | None = None) -> str | None:
        """Has the model describe the files that `commit` would take. Returns None if it cannot be asked."""
        status = await self._queries.status(state)
        if not (paths := await self._chosen(state, status, names)):
            return None
        described = paths[:DESCRIBED_FILES]
        patch = await self._access.run(state, lambda workspace: differences.patch(workspace, status, described))
        earlier = "\n".join(map(_subject, await self._queries.messages(state, status, None)))
        files = [valid(f"{status.files[path]}: {path}") for path in paths]
        async with self._sessions.hold(state.id) as runner:
            return await commit_message.suggest(runner.agent.models, files, patch, earlier)

    async def commit(self, state: State, wanted: CommitRequest) -> e.GitAction:
        async with self._alone(state) as checkout:
            status = await self._queries.status(state)
            return await self._commit(state, checkout, status, await self._chosen(state, status, wanted.names), wanted)

    async def merge(
        self,
        state: State,
        into: str | None = None,
        *,
        first: CommitRequest | None = None,
        leave_uncommitted: bool = False,
    ) -> e.GitAction:
        """Merges the branch into its base. In the base's folder that counts as the person's change, like a pull.

        The commit `first` is made only once it is clear that the merge can follow it.
        """
        async with self._alone(state) as checkout:
            status = await self._queries.status(state)
            paths = await self._chosen(state, status, first.names) if first else []
            plan = await self._queries.plan_merge(state, status, into, committing=paths)
            if plan.obstacle:
                raise plan.obstacle
            if (left := sorted(status.files.keys() - paths)) and not leave_uncommitted:
                raise ConflictError(
                    "uncommitted", f"Not committed, so the merge would leave it behind: {some_of(left)}."
                )
            if first and paths:
                await self._commit(state, checkout, status, paths, first)
                plan = await self._queries.plan_merge(state, status, into)
                if plan.obstacle:  # A hook, or somebody else, has changed a file since the trial.
                    changed = valid(some_of(sorted(plan.in_the_way)))
                    raise ConflictError("git_failed", f"Committed, but not merged: {changed} changed meanwhile.")
            return await self._merge(state, checkout, plan)

    async def push(self, state: State, address: str | None = None) -> e.GitAction:
        """Pushes the branch. With `address`, it refuses if that is no longer where the branch would go."""
        async with self._alone(state) as checkout:
            return await self._log(await self._push(state, checkout, address), state.id)

    async def open_pull_request(self, state: State, title: str, body: str, address: str | None = None) -> e.GitAction:
        """Pushes the branch, and opens a pull request against its base unless it has one."""
        async with self._alone(state) as checkout:
            status = await self._queries.status(state)
            if not (status.base and status.branch):
                raise ConflictError("no_branch", "A pull request needs a branch other than the main one.")
            project, branch, base = await self._queries.github_project(state, status), status.branch, status.base.name
            if project is None:
                raise ConflictError("no_github", "gh is not signed in to the remote's host. Run `gh auth login`.")
            pushed = await self._push(state, checkout, address)
            url = await self._access.in_thread(lambda: project.open_pull_request(branch, base, title, body))
            opened = e.GitAction(
                action="pull_request", branch=branch, commit=pushed.commit, subject=title, target=base, url=url
            )
            return await self._log(opened, state.id)

    async def _commit(
        self, state: State, checkout: Checkout, status: GitStatus, paths: Sequence[str], wanted: CommitRequest
    ) -> e.GitAction:
        if not (message := wanted.message).strip():
            raise RequestError("invalid", "The message is empty.")
        if identity := wanted.identity:
            await self._access.in_thread(lambda: save_identity(checkout, *identity))
        if layout := await self._access.sandbox_apart(state, checkout):
            made = await self._access.in_thread(lambda: commit_outside(checkout, layout, status, paths, message))
        else:
            writer, is_sandboxed = self._access.writer(state, checkout), state.sandbox != "off"
            made = await self._access.run(
                state, lambda workspace: commit(workspace, status, paths, message, writer, is_sandboxed=is_sandboxed)
            )
        done = e.GitAction(action="commit", branch=status.branch, commit=made, subject=_subject(message))
        return await self._log(done, state.id)

    async def _merge(self, state: State, checkout: Checkout, plan: MergePlan) -> e.GitAction:
        done = e.GitAction(action="merge", branch=plan.branch, commit=plan.target_commit, target=plan.target)
        if not plan.commits:
            return done
        folder = str(plan.folder or checkout.top)
        async with self._access.worktrees.using(folder), self._tracker.known_write([folder]) as written:
            written.update(f"{folder}/{path}" for path in plan.paths if plan.folder)
            result = await self._access.in_thread(lambda: merge(checkout, plan))
        done = await self._log(done.model_copy(update={"commit": result}), state.id)
        if state.parent:
            await self._log(done.model_copy(update={"child": state.id}), state.parent)
        return done

    async def _push(self, state: State, checkout: Checkout, address: str | None) -> e.GitAction:
        status = await self._queries.status(state)
        to = await self._queries.destination(state, status)
        if address not in (None, to.address):
            raise ConflictError("no_remote", f"The remote's address has changed to {to.address}. Nothing was pushed.")
        await self._access.in_thread(lambda: push(checkout, to))
        return e.GitAction(action="push", branch=to.branch, commit=status.head or "", target=to.remote)

    async def _chosen(self, state: State, status: GitStatus, names: Sequence[str] | None) -> list[str]:
        if names is None:
            return await self._queries.own_paths(state, status)
        wanted = set(names)
        return [path for path in status.committable if valid(path) in wanted]

    @asynccontextmanager
    async def _alone(self, state: State) -> AsyncIterator[Checkout]:
        checkout = await self._access.checkout(state)
        lock = self._locks.setdefault(checkout.common_dir, asyncio.Lock())
        try:
            await asyncio.wait_for(lock.acquire(), QUEUE_SECONDS)
        except TimeoutError:
            raise ConflictError("git_failed", "Another commit, merge or push still runs in this repository.") from None
        try:
            async with self._access.worktrees.using(state.workspace):
                yield checkout
        finally:
            lock.release()

    async def _log(self, event: e.GitAction, id: str) -> e.GitAction:
        with suppress(RequestError):  # It has happened, even if the session is gone or the database is away.
            try:
                async with self._sessions.hold(id) as runner:
                    await runner.journal.commit(lambda _: [event])
            except OtherMachineError:
                if self._sessions.families:
                    await self._sessions.families.tell_of_merge(id, event)
        return event


def _subject(message: str) -> str:
    return one_line(message.strip().partition("\n")[0], SUBJECT_LENGTH)
