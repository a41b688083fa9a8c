"""Goes on with a session whose machine is gone, and clears up after one that another machine has taken."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from broker.agent import model_client
from broker.agent.ending import NOT_RUN
from broker.agent.tool_calls import result_event
from broker.cluster.cluster import Cluster
from broker.errors import NotFoundError, RequestError
from broker.log.feed import Feed
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.services import Services
from broker.sessions.creation import NEEDS_SCRATCH_WORKSPACE, existing_folder
from broker.sessions.elsewhere.waiting import as_plain_message
from broker.sessions.registry import SessionRegistry
from broker.state.folder import SessionFolder
from broker.store import LoadedSession
from tools.base.result import Result

MOVE = "session.move"
GONE = "Its machine went away meanwhile, so its outcome is unknown."
UNKNOWN = Result(GONE, is_error=True, details={"outcome": "interrupted"})


class SessionMover:
    def __init__(
        self,
        services: Services,
        cluster: Cluster,
        sessions: SessionRegistry,
        feed: Feed,
        default_workspace: Path,
        stop_programs: Callable[[str], Awaitable[None]],
    ) -> None:
        self._services = services
        self._store = services.store
        self._cluster = cluster
        self._sessions = sessions
        self._feed = feed
        self._default_workspace = default_workspace
        self._stop_programs = stop_programs
        self._lock = asyncio.Lock()
        self.around_move: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        cluster.handle(MOVE, lambda fields: self._move_here(**fields))

    async def move(self, id: str, machine: str | None, workspace: str) -> None:
        """Moves a session to a folder on a machine, which is this one by default. Raises RequestError."""
        await self._cluster.call(machine or self._cluster.name, MOVE, {"id": id, "workspace": workspace})

    async def take_for_deletion(self, id: str) -> None:
        """Takes a session if its machine is away, so that it can be deleted here."""
        session = await self._store.session(id)
        if session and session.machine != self._cluster.name:
            await self._cluster.refresh()
            if not ((owner := self._cluster.machines.get(session.machine)) and owner.online):
                await self._take(id, session.workspace)

    async def clear_up(self) -> None:
        """Ends all that runs here for sessions which other machines have taken. Files stay until those are deleted."""
        async with self._lock:
            await self._clear_up()

    async def _clear_up(self) -> None:
        lost = await self._store.elsewhere.lost(list(self._sessions.runners))
        await asyncio.gather(*map(self._sessions.let_go, lost))
        for id, exists in lost.items():
            await self._stop_programs(id)
            await self._services.checkpoints.forget(id)
            if exists:
                await self._store.elsewhere.mark_stopped(id)
            else:
                await SessionFolder(self._services.home, id).remove()
                await self._store.elsewhere.mark_removed(id)

    async def _move_here(self, id: str, workspace: str) -> None:
        if (loaded := await self._store.load(id)) is None:
            raise NotFoundError("There is no such session.")
        folder = await asyncio.to_thread(existing_folder, self._default_workspace, workspace)
        state = loaded.state
        if state.machine == self._cluster.name:
            if state.workspace != folder:
                raise RequestError("invalid", f"This session is on {state.machine} already, in {state.workspace}.")
            return
        if state.model and await self._is_scratch_only(state.model):
            raise RequestError("bad_workspace", NEEDS_SCRATCH_WORKSPACE)
        placed = replace(state, machine=self._cluster.name, workspace=folder, project=None, branch=None, base=None)
        await self._services.confinement.require(placed)
        async with self.around_move():
            await self._take(id, folder)

    async def _is_scratch_only(self, model: str) -> bool:
        with suppress(RequestError):  # The person can choose another model afterwards.
            return (await self._services.catalogue.find(model)).scratch_only
        return False

    async def _take(self, id: str, workspace: str) -> None:
        async with self._lock:
            await self._clear_up()  # It may have been here before.
            ids = await self._store.elsewhere.take(id, partial(_events, self._cluster.name, workspace))
        self._store.look_for_backlog()
        unfinished = [each for each in await self._store.unfinished() if each in ids]
        self._sessions.expect_moved(unfinished)
        for each in unfinished:  # A parent has yet to log the end of its children.
            with suppress(RequestError):
                async with self._sessions.hold(each):
                    pass
        if session := await self._store.session(id):
            self._feed.announce(session)


def _events(machine: str, workspace: str, left: LoadedSession, waiting: list[str]) -> list[e.StoredEvent]:
    state = left.state
    moved = e.Moved(machine=machine, workspace=workspace, old_machine=state.machine, old_workspace=state.workspace)
    commands = map(c.COMMAND.validate_json, waiting)
    queued = [
        e.MessageQueued(message=it.id, text=it.text, delivery=it.delivery, unattended=it.unattended)
        for it in filter(None, map(as_plain_message, commands))
    ]
    # The stop holds all waiting messages, which were written for another place.
    stop = [e.AbortRequested()] if queued or state.status != "idle" else []
    return [*queued, *stop, *_endings(left), moved]


def _endings(left: LoadedSession) -> Iterator[e.StoredEvent]:
    state = left.state
    yield from model_client.keep_draft(state, left.draft and left.draft.model_copy(update={"stop": "interrupted"}))
    for job in state.running_jobs:
        yield e.JobEnded(job=job.start.job, outcome="lost, outcome unknown", output=GONE, stopped=True)
    if state.restoring:
        yield e.Restored(error=GONE)
    if turn := state.turn:
        for call in turn.calls:
            yield result_event(call, turn.asked_in, UNKNOWN if call.id in turn.started else NOT_RUN)
        yield e.TurnEnded(reason="aborted")
