"""Lists the running jobs, terminals and ports of all sessions."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from broker.cluster.cluster import Cluster
from broker.errors import NotFoundError, RequestError, UnreadableLogError
from broker.protocol.events import Session
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.workspaces.programs import SessionProgram, SessionPrograms
from tools.shell.ports import ListeningPort

RunningKind = Literal["job", "terminal", "call", "leftover"]

ASK = "running"
ASK_SECONDS = 3


@dataclass(frozen=True)
class RunningItem:
    session: Session
    kind: RunningKind
    id: str
    command: str
    started_at: datetime
    ports: tuple[ListeningPort, ...]


@dataclass(frozen=True)
class RunningOverview:
    programs: SessionPrograms
    load_state: Callable[[str], Awaitable[State]]
    folder_of: Callable[[str], SessionFolder]
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        if self.cluster:
            self.cluster.handle(ASK, self._answer)

    @property
    def unreachable(self) -> list[str]:
        """Returns the names of the machines that `running` cannot ask."""
        return [name for name in self.cluster.machines if not self.cluster.is_reachable(name)] if self.cluster else []

    async def running(self) -> list[RunningItem]:
        """Returns what runs now on each machine that answers, oldest first."""
        if not (cluster := self.cluster):
            return await self._running_here()
        others = [name for name in cluster.machines if name != cluster.name and cluster.is_reachable(name)]
        found = await asyncio.gather(self._running_here(), *(_running_on(cluster, name) for name in others))
        return sorted((item for items in found for item in items), key=lambda item: item.started_at)

    async def _answer(self, _: None) -> Any:
        return to_jsonable_python(await self._running_here())

    async def _running_here(self) -> list[RunningItem]:
        """Lists a `bash` call that has yet to return only if it listens."""
        items = []
        for program in await self.programs.find():
            with suppress(NotFoundError, UnreadableLogError):
                item = await self._describe(program)
                if item.kind != "call" or item.ports:
                    items.append(item)
        return items

    async def stop(self, session: str, id: str) -> None:
        """Ends a job, a call's command or what either has left running. Raises NotFoundError."""
        process = self.folder_of(session).process(id)
        if not await process.has_started():
            raise NotFoundError("There is no such job.")
        await process.stop()

    async def _describe(self, program: SessionProgram) -> RunningItem:
        kind: RunningKind = "terminal" if program.kind == "terminal" else "leftover"
        command = program.tree.command_line
        if program.kind == "command" and (program.session.running_jobs or program.session.status != "idle"):
            state = await self.load_state(program.session.id)
            if program.id in state.commands:
                is_job = any(job.start.job == program.id for job in state.running_jobs)
                kind, command = "job" if is_job else "call", state.commands[program.id]
        started_at = datetime.fromtimestamp(program.tree.started_at, UTC)
        return RunningItem(program.session, kind, program.id, command, started_at, program.tree.ports)


async def _running_on(cluster: Cluster, machine: str) -> list[RunningItem]:
    try:
        return _items().validate_python(await cluster.call(machine, ASK, seconds=ASK_SECONDS))
    except RequestError:
        return []


@cache
def _items() -> TypeAdapter[list[RunningItem]]:
    return TypeAdapter(list[RunningItem])
