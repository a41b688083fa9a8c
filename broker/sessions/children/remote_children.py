"""Children on other machines, as their parents see them.

Each machine writes only its own session's log, and reads the other's from the database. So the calls here only make
that happen sooner, but for the one that creates a child.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from broker.cluster.cluster import Cluster
from broker.errors import MachineAwayError, NotFoundError, RequestError, StoreUnavailableError
from broker.protocol import events as e
from broker.sessions.children.instructing import new_limits, order_id
from broker.sessions.creation import SessionRequest
from broker.state.children import ChildState
from broker.state.session import State
from broker.store import Store

CREATE, INSTRUCT, DELETE = "child.create", "child.instruct", "child.delete"
CREATE_SECONDS = 60
"""It may have to check out a worktree."""
INSTRUCT_SECONDS = 3


@dataclass(frozen=True)
class Sighting:
    """A child's state, and how far its parent's word has reached it."""

    state: State
    is_away: bool = False
    lacks_prompt: bool = False
    lacks_stop: bool = False


class RemoteChildren:
    def __init__(self, cluster: Cluster, store: Store) -> None:
        self.heard: dict[tuple[str, str], object] = {}
        """By parent and child, how the child stood when the parent last looked. None has it look again."""
        self._cluster = cluster
        self._store = store

    async def create(self, machine: str, request: SessionRequest) -> None:
        """Creates a session on a machine, unless one has the request's id. Raises RequestError."""
        if not (request.id and await self._store.session(request.id)):
            await self._cluster.call(machine, CREATE, _to_json(request), seconds=CREATE_SECONDS)

    async def state(self, id: str) -> State:
        if loaded := await self._store.load(id):
            return loaded.state
        raise NotFoundError("There is no such session.")

    async def require_online(self, machine: str) -> None:
        await self._cluster.refresh()
        if not self._cluster.is_online(machine):
            raise MachineAwayError(f"The machine {machine} is away.")

    async def sight(self, parent: State, known: ChildState) -> Sighting:
        """Reads a child, after asking its machine to instruct it if that is due. Raises RequestError."""
        if known.is_running:  # So that its deletion is noticed, however soon it comes.
            self.heard.setdefault((parent.id, known.id), None)
        seen = await self._read(known)
        lacks_order = known.order and not await self._store.knows_command(known.id, order_id(known.order[1]))
        is_behind = seen.lacks_prompt or seen.lacks_stop or lacks_order or new_limits(seen.state, parent)
        if is_behind and self._cluster.is_reachable(seen.state.machine):
            try:
                await self._cluster.call(seen.state.machine, INSTRUCT, known.id, seconds=INSTRUCT_SECONDS)
            except RequestError as error:
                if seen.lacks_prompt and not isinstance(error, MachineAwayError | StoreUnavailableError):
                    raise
            seen = await self._read(known)
        if seen.lacks_prompt and not seen.is_away:
            self.heard[parent.id, known.id] = None
        return seen

    async def delete(self, child: e.Session) -> bool:
        """Asks a child's machine to delete it. Returns False if it is this one, or away: then it is deleted here.

        A machine that the call does not reach deletes the child when it finds that the parent is gone.
        """
        await self._cluster.refresh()
        if child.machine == self._cluster.name or not self._cluster.is_online(child.machine):
            return False
        with suppress(RequestError):
            await self._cluster.call(child.machine, DELETE, child.id)
        return True

    async def _read(self, known: ChildState) -> Sighting:
        # The commands come first, so that the state holds all that they have led to.
        lacks_prompt = known.lacks_prompt and not await self._store.knows_command(known.id, known.start.call)
        has_stop = not known.stopped_in or await self._store.knows_command(known.id, order_id(known.stopped_in))
        state = await self.state(known.id)
        return Sighting(state, not self._cluster.is_online(state.machine), lacks_prompt, not has_stop)


def _to_json(request: SessionRequest) -> dict[str, Any]:
    return vars(request) | {"opening": [(event.type, event.model_dump_json()) for event in request.opening]}


def request_from(fields: dict[str, Any]) -> SessionRequest:
    events = tuple(e.STORED[type].model_validate_json(data) for type, data in fields["opening"])
    return replace(SessionRequest(**fields), opening=events)
