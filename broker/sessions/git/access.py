"""Decides how git runs for a session, and runs it off the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from broker.errors import ConflictError
from broker.permissions.confinement import Confinement
from broker.state.session import State
from broker.workspaces.git.isolated import SETTINGS, Checkout, as_options, isolated_git
from broker.workspaces.git.process import Git, git_environment
from broker.workspaces.git.status import GitWorkspace
from broker.workspaces.worktrees import carried
from broker.workspaces.worktrees.service import Worktrees
from tools.common.git import GitError, find_git
from tools.common.text import tail, valid
from tools.common.threads import in_daemon_thread
from tools.errors import ToolError
from tools.sandbox.layout import Layout

T = TypeVar("T")

MAX_RUNNING = 8
REASON_CHARACTERS = 500
HIDDEN = (
    "The repository lies outside the workspace, where the sandbox hides it. "
    "Start a session at the repository's top, or in a worktree."
)


class NoRepositoryError(ConflictError):
    def __init__(self) -> None:
        super().__init__("no_repository", "The workspace is not in a git repository.")


class GitAccess:
    """Runs a sandboxed session's git in its sandbox, and any other's without the repository's hooks and settings."""

    def __init__(self, confinement: Confinement, worktrees: Worktrees) -> None:
        self.worktrees = worktrees
        self.home = confinement.home
        self._confinement = confinement
        self._running = asyncio.Semaphore(MAX_RUNNING)

    async def checkout(self, state: State) -> Checkout:
        await self.worktrees.ensure(state.workspace)
        checkout = await asyncio.to_thread(Checkout.around, Path(state.workspace))
        if checkout is None:
            raise NoRepositoryError
        return checkout

    async def run(self, state: State, work: Callable[[GitWorkspace], T]) -> T:
        """Calls a blocking function with the session's workspace, whose git only looks. Raises RequestError."""
        checkout = await self.checkout(state)
        sandboxed = await self._git(state, checkout, read_only=True) if state.sandbox != "off" else None
        worktree = await self.worktrees.at(state.workspace)

        def call() -> T:
            of_parent = carried.untouched(worktree) if worktree else ()
            with nullcontext(sandboxed) if sandboxed else isolated_git(checkout.top) as git:
                workspace = GitWorkspace(git, checkout, Path(state.workspace), self.home.resolve(), of_parent)
                if workspace.is_ignored():
                    raise NoRepositoryError
                return work(workspace)

        try:
            return await self.in_thread(call)
        except ConflictError as error:
            layout = await self.sandbox_apart(state, checkout) if error.code == "git_failed" else None
            if layout and layout.right(checkout.git_dir) != "read":
                raise ConflictError("git_failed", HIDDEN) from None
            raise

    async def sandbox_apart(self, state: State, checkout: Checkout) -> Layout | None:
        """Returns the session's sandbox if that cannot write the repository, as when the workspace is a subfolder."""
        if state.sandbox == "off":
            return None
        try:
            layout = await asyncio.to_thread(self._confinement.layout, replace(state, mode="full"))
        except ToolError as error:
            raise ConflictError("git_failed", str(error)) from None
        return None if layout.right(checkout.git_dir) == "write" else layout

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Runs work that starts git, which may be as slow as a push. Raises ConflictError if git fails."""
        try:
            async with self._running:
                return await in_daemon_thread(work, "git")
        except (GitError, OSError) as error:
            raise ConflictError("git_failed", valid(tail(str(error), REASON_CHARACTERS))) from None

    def writer(self, state: State, checkout: Checkout) -> Callable[[], Git]:
        """Returns a function for `run`'s thread that gives a git for one command, with the repository's hooks.

        The person acts, so the session's mode does not restrict it. Its sandbox does.
        """
        loop, acting = asyncio.get_running_loop(), replace(state, mode="full")
        return lambda: asyncio.run_coroutine_threadsafe(self._git(acting, checkout, read_only=False), loop).result()

    async def _git(self, state: State, checkout: Checkout, *, read_only: bool) -> Git:
        try:
            wrapper = await self._confinement.wrapper(state, read_only=read_only)
            program = await asyncio.to_thread(find_git)
        except (ToolError, GitError) as error:
            raise ConflictError("git_failed", str(error)) from None
        options = ["--no-optional-locks", "--no-replace-objects", *as_options(SETTINGS)] if read_only else []
        environment = git_environment(self._confinement.environment(state))
        return Git([*wrapper, program, "-C", str(checkout.top), *options], checkout.top, environment)
