"""A parent on another machine, as its child sees it: through the database alone, so also while that machine is away."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from broker.cluster.cluster import Cluster
from broker.errors import RequestError, StoreUnavailableError, UnreadableLogError
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.sessions.children.instructing import Instructor, new_limits, obey, order_id
from broker.sessions.children.reports import update_for
from broker.state.reducer import fold
from broker.state.session import State

UNREADABLE = "Its parent's log cannot be read on this machine, so its rights are not known."


class RemoteParent:
    def __init__(self, id: str, cluster: Cluster, instructor: Instructor, hint: Callable[[str, str], None]) -> None:
        self._id = id
        self._cluster = cluster
        self._instructor = instructor
        self._store = instructor.store
        self._hint = hint
        self._lock = asyncio.Lock()
        """Keeps an older reading of the parent from being applied after a newer one."""

    def check_child(self, id: str) -> None:
        self._hint(self._id, id)

    async def instruct(self, child: Journal) -> None:
        """Commits what the sessions above ask of the child. Raises RequestError."""
        async with self._lock:
            await self._instruct(child, await self._line())

    async def root_above(self, child: Journal) -> State:
        """Instructs the child, and returns the top session's state as it will be once it has heard of the child."""
        async with self._lock:
            line = await self._line()
            try:
                await self._instruct(child, line)
            except StoreUnavailableError:
                raise
            except RequestError:
                pass  # It cannot take a further prompt, which its parent finds out for itself.
        state = child.state
        for above in line:
            state = await self._having_heard(above, state)
        return state

    async def _line(self) -> list[State]:
        """Returns the parent, its parent and so on. There are none once the parent has been deleted."""
        line: list[State] = []
        id: str | None = self._id
        try:
            while id and (loaded := await self._store.load(id)):
                line.append(loaded.state)
                id = loaded.state.parent
        except UnreadableLogError:
            raise RequestError("unreadable_session", UNREADABLE) from None
        return line

    async def _instruct(self, child: Journal, line: list[State]) -> None:
        if not line:
            await obey(child, "abort", "parent-deleted")
            return
        parent = line[-1]
        for below in reversed(line[:-1]):  # One whose machine is away cannot pass on what it has been told.
            stop = (known := parent.child(below.id)) and known.stopped_in and order_id(known.stopped_in)
            if stop and not await self._store.knows_command(below.id, stop):
                await obey(child, "abort", f"{below.id}-{stop}")
                return
            parent = _with(below, new_limits(below, parent))
        if known := parent.child(child.state.id):
            await self._instructor.instruct(child, lambda: parent, known)
        else:
            await child.commit(lambda state: new_limits(state, parent))

    async def _having_heard(self, parent: State, child: State) -> State:
        if parent.child(child.id) is None:
            return parent
        if self._cluster.is_online(parent.machine):
            return _with(parent, [update_for(child)])
        # It hears neither of its other children nor of the person's answers until its machine is back.
        updates = [update_for(child)]
        for sibling in parent.running_children:
            with suppress(UnreadableLogError):
                if sibling.id != child.id and (loaded := await self._store.load(sibling.id)):
                    updates.append(update_for(loaded.state))
        parent = _with(parent, updates)
        return replace(parent, unattended=max(parent.unattended, child.unattended, key=lambda it: it.requests))


def _with(state: State, events: Sequence[e.StoredEvent]) -> State:
    """Returns a state as it would be after some events."""
    return fold(state, [e.LogEntry(seq, state.active_at, it) for seq, it in enumerate(events, state.seq + 1)])
