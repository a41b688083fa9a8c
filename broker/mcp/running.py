"""Runs a project's servers for each session that works there, in that session's sandbox, and stops the idle ones."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from broker.mcp.project_file import ProjectServer
from broker.mcp.project_policy import ProjectPolicy
from broker.state.session import State
from tools.base.tool import Tool
from tools.common.background import BackgroundTasks
from tools.extensions.extension import Extension
from tools.extensions.mcp.server import McpServer
from tools.extensions.tool_names import NamedTools, assign_names

IDLE_SECONDS = 600
MAX_IDLE_SESSIONS = 8


@dataclass(frozen=True)
class Started:
    source: ProjectServer
    server: McpServer
    state: State
    """The session when the server started, which decided its sandbox."""


@dataclass
class SessionServers:
    taken: Mapping[str, Tool] = field(default_factory=dict)
    """The session's other tools, whose names stay theirs."""
    by_name: dict[str, Started] = field(default_factory=dict)
    named: dict[Extension, NamedTools] = field(default_factory=dict)

    def name_tools(self) -> None:
        self.named = assign_names(self.taken, [each.server for each in self.by_name.values()])[1]


class RunningServers:
    def __init__(self, policy: ProjectPolicy) -> None:
        self._policy = policy
        self._sessions: dict[str, SessionServers] = {}
        self._idle: dict[str, asyncio.TimerHandle] = {}
        """The sessions that do not work, from the one that has rested longest."""
        self._stopping = BackgroundTasks()

    @property
    def sessions(self) -> list[str]:
        """The sessions that have servers."""
        return [id for id, servers in self._sessions.items() if servers.by_name]

    def of(self, state: State) -> dict[McpServer, NamedTools]:
        """Returns the servers that a session may call at this moment, with their tools."""
        if (session := self._sessions.get(state.id)) is None:
            return {}
        return {it.server: session.named[it.server] for it in session.by_name.values() if self._is_allowed(state, it)}

    async def match(self, current: Callable[[], State], taken: Mapping[str, Tool]) -> None:
        """Starts and stops a session's servers to match its `.mcp.json`, and waits for none of them."""
        listed = (await self._policy.read(current())).servers
        state = current()  # The sandbox may have been changed during the read.
        wanted = {each.name: each for each in listed if not self._policy.why_unused(state, each)}

        def is_outdated(it: Started) -> bool:
            return wanted.get(it.source.name) != it.source or not self._is_allowed(state, it)

        stopping = self._stop(state.id, is_outdated)
        if not wanted:
            return
        session = self._sessions.setdefault(state.id, SessionServers())
        for name, source in wanted.items():
            if name not in session.by_name:
                session.by_name[name] = Started(source, self._policy.make(state, source, session.name_tools), state)
                session.by_name[name].server.start(stopping.get(name))
        session.taken, session.by_name = taken, {name: session.by_name[name] for name in wanted}
        session.name_tools()

    def follow(self, state: State) -> None:
        """Runs after each event. Stops what the session may no longer have, and times how long it has been idle."""
        if state.id not in self._sessions:
            return
        has_reported = state.parent is not None and state.status == "idle"
        self._stop(state.id, lambda it: has_reported or not self._is_allowed(state, it))
        self._wake(state.id)
        if state.id in self._sessions and state.status in ("idle", "waiting"):
            self._idle[state.id] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop, state.id)
            if len(self._idle) > MAX_IDLE_SESSIONS:
                self._stop(next(iter(self._idle)))

    def stop_in(self, project: str, name: str) -> None:
        """Stops one server in all sessions of a project. Each starts it again when it needs it and may."""
        for id in list(self._sessions):
            self._stop(id, lambda it: (it.state.project_folder, it.source.name) == (project, name))

    def stop_forbidden(self) -> None:
        """Stops the servers that have lost their trust or have been switched off."""
        for id in list(self._sessions):
            self._stop(id, lambda it: not self._is_allowed(it.state, it))

    async def close_session(self, id: str) -> None:
        await asyncio.gather(*self._stop(id).values())

    async def close(self) -> None:
        for id in list(self._sessions):
            self._stop(id)
        await self._stopping.done()

    def _is_allowed(self, state: State, it: Started) -> bool:
        return _sandbox_of(it.state) == _sandbox_of(state) and not self._policy.why_unused(state, it.source)

    def _stop(self, id: str, is_meant: Callable[[Started], bool] = lambda _: True) -> dict[str, asyncio.Task[None]]:
        if (session := self._sessions.get(id)) is None:
            return {}
        names = [name for name, each in session.by_name.items() if is_meant(each)]
        stopping = {name: self._stopping.start(session.by_name.pop(name).server.stop()) for name in names}
        if not session.by_name:
            del self._sessions[id]
            self._wake(id)
        return stopping

    def _wake(self, id: str) -> None:
        if timer := self._idle.pop(id, None):
            timer.cancel()


def _sandbox_of(state: State) -> object:
    return state.workspace, state.sandbox, state.is_read_only
