"""Applies a session's mode and sandbox to its terminals, and tells undo whose commands run in them.

A terminal's changes to files belong to whoever last entered something there, until its shell is at the prompt again.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from broker.errors import RequestError
from broker.permissions.confinement import Confinement
from broker.protocol.events import Session
from broker.state.session import State
from broker.workspaces.checkpoints.authors import WorkspaceWriter, WriterKind
from broker.workspaces.checkpoints.service import Checkpoints
from broker.workspaces.worktrees.service import Worktrees
from tools.common.background import BackgroundTasks
from tools.errors import ToolError
from tools.terminal.launch import Author, Launch, Rights
from tools.terminal.service import TerminalService
from tools.terminal.terminal import Terminal, is_alive

WRITER_PREFIX = "terminal"
KINDS: dict[Author, WriterKind] = {"agent": "job", "person": "person"}
START_SECONDS = 1.0
"""How long a shell may take to start what was entered."""
CHECK_SECONDS = 2.0
LONGEST_DELAY_SECONDS = 2.0
MORE_RIGHTS = (
    "Refused: the terminal {} has more rights than this session has now. You can read it, or open another one."
)


def rights_of(state: State) -> Rights:
    """Returns what a program that the agent starts now may do."""
    return "read_only" if state.is_read_only else "unconfined" if state.sandbox == "off" else state.sandbox


def admits_agent(state: State, terminal: Terminal) -> bool:
    """Says whether the agent may type in a terminal."""
    order = get_args(Rights)
    return order.index(terminal.record.rights) <= order.index(rights_of(state))


class TerminalControl:
    def __init__(
        self, service: TerminalService, confinement: Confinement, checkpoints: Checkpoints, worktrees: Worktrees
    ) -> None:
        self.service = service
        self._confinement = confinement
        self._checkpoints = checkpoints
        self._worktrees = worktrees
        self._watchers: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._background = BackgroundTasks()

    def resume(self, sessions: Iterable[str], load: Callable[[str], Awaitable[Session | None]]) -> None:
        """Goes on watching the commands that ran when the last server stopped."""
        for session in sessions:
            for writer in self._checkpoints.tracker.writers_of(session):
                if writer.kind == "job" and writer.id.startswith(WRITER_PREFIX):
                    self._watch(session, bytes.fromhex(writer.id.removeprefix(WRITER_PREFIX)).decode())
        if self._checkpoints.is_on:
            for session in self.service.sessions:
                self._background.start(self._resume_persons_commands(session, load))

    async def close(self) -> None:
        """Stops watching. The terminals keep running."""
        await self._background.done()
        for task in self._watchers.values():
            task.cancel()
        await asyncio.gather(*self._watchers.values(), return_exceptions=True)

    async def open(self, state: State, name: str, command: str | None, by: Author) -> Terminal:
        """Opens a terminal under the session's sandbox. Raises ToolError."""
        try:
            await self._worktrees.ensure(state.workspace)
        except RequestError as error:
            raise ToolError(error.message) from None
        confined = replace(state, mode="full") if by == "person" else state  # The mode binds the agent alone.
        env = self._confinement.environment(confined) | dict((await self._confinement.mounts(confined)).environment)
        wrapper = await self._confinement.wrapper(confined)
        launch = Launch(by, command, Path(state.workspace), env, rights_of(confined), wrapper)
        terminal = await self.service.start(state.id, name, launch)
        if command:
            await self.claim(state, terminal, by, command)
        return terminal

    async def claim(self, state: State, terminal: Terminal, by: Author, command: str = "") -> None:
        """Records the files as they are, and counts the terminal's changes from now on as that author's."""
        if watcher := self._watchers.get((state.id, terminal.name)):
            watcher.cancel()
        try:
            await self._release(state.id, terminal.name)
            await self._checkpoints.before_writer(state, KINDS[by], _writer_id(terminal.name), command)
        finally:
            self._watch(state.id, terminal.name)

    async def claim_for_person(self, state: State, terminal: Terminal) -> None:
        """Does what `claim` does, but holds up the person's Enter only briefly."""
        if self._checkpoints.tracker.is_newest((state.id, "person", _writer_id(terminal.name))):
            self._watch(state.id, terminal.name)  # Nobody has begun to write since, so no checkpoint is needed.
            return
        claiming = self._background.start(self.claim(state, terminal, "person"))
        await asyncio.wait([claiming], timeout=LONGEST_DELAY_SECONDS)

    async def _resume_persons_commands(self, id: str, load: Callable[[str], Awaitable[Session | None]]) -> None:
        """Follows the person's commands after a restart: all that run, apart from the agent's, which are stored."""
        for terminal in await self.service.of(id):
            name, since = terminal.name, terminal.record.opened_at
            if await terminal.commands() and (session := await load(id)) and (id, name) not in self._watchers:
                writer = WorkspaceWriter("person", _writer_id(name), id, session.workspace, 0, since)
                await self._checkpoints.tracker.start(writer)
                self._watch(id, name)

    async def _release(self, session: str, name: str) -> None:
        tracker = self._checkpoints.tracker
        await tracker.stop([each for each in tracker.writers_of(session) if each.id == _writer_id(name)])

    def _watch(self, session: str, name: str) -> None:
        async def release_when_idle() -> None:
            await asyncio.sleep(START_SECONDS)
            while (terminal := await self.service.find(session, name)) and (pids := await terminal.commands()):
                await asyncio.sleep(CHECK_SECONDS)
                while is_alive(pids[0]):  # noqa: ASYNC110
                    await asyncio.sleep(CHECK_SECONDS)
            await self._release(session, name)
            del self._watchers[session, name]

        if earlier := self._watchers.get((session, name)):
            earlier.cancel()
        self._watchers[session, name] = asyncio.create_task(release_when_idle())


@dataclass(frozen=True)
class SessionTerminals:
    """One session's terminals, as the agent may use them."""

    control: TerminalControl
    state: Callable[[], State]

    async def all(self) -> list[Terminal]:
        return await self.control.service.of(self.state().id)

    async def open(self, name: str, command: str | None) -> Terminal:
        if earlier := await self.control.service.find(self.state().id, name):
            self._require_rights(earlier)  # If its program has ended, it is replaced, and what it left running ends.
        return await self.control.open(self.state(), name, command, "agent")

    async def type(self, terminal: Terminal, text: str, keys: list[str]) -> None:
        self._require_rights(terminal)
        await self.control.claim(self.state(), terminal, "agent", text)
        self._require_rights(terminal)  # The checkpoint may have taken a while.
        if "terminal" in self.state().taken_screens:
            raise ToolError("Not sent: the person has just taken the terminal over. Read it first.")
        await terminal.type(text, keys)

    async def close(self, terminal: Terminal) -> None:
        self._require_rights(terminal)
        await self.control.service.end(terminal.session, terminal.name)

    def _require_rights(self, terminal: Terminal) -> None:
        if not admits_agent(self.state(), terminal):
            raise ToolError(MORE_RIGHTS.format(terminal.name))


def _writer_id(name: str) -> str:
    return WRITER_PREFIX + name.encode().hex()  # Such an id has only letters and digits.
