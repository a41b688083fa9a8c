"""This machine's view of the others: who is online, calls to one of them, and news for all.

PostgreSQL says who has joined, and holds all that must last. NATS only carries messages, any of which may be lost.
"""

import asyncio
import json
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from broker import errors
from broker.cluster.options import ClusterOptions
from broker.cluster.shared_records import SharedRecords
from broker.errors import MachineAwayError, NotFoundError, RequestError, StartupError, StoreUnavailableError
from broker.secrets.vault import derive_key
from broker.store import Store
from broker.store.machines import Machine, MachineFacts
from broker.store.opening import Joining

if TYPE_CHECKING:
    from broker.cluster.bus import Bus, Unsubscribe

__all__ = ["Cluster", "Machine", "joining_for", "own_facts"]

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 4
CALL_SECONDS = 10
MEMBERS, RECORDS = "members", "records"

Handler = Callable[[Any], Awaitable[Any]]
"""Takes and returns JSON values. A RequestError reaches the caller."""


def own_facts(workspace: Path, *, working: int = 0, has_nats: bool = True) -> MachineFacts:
    load = round(os.getloadavg()[0] / (os.cpu_count() or 1), 2)
    return MachineFacts(
        version=version("moorage"), workspace=str(workspace), working=working, load=load, has_nats=has_nats
    )


async def joining_for(options: ClusterOptions, workspace: Path) -> Joining:
    """Returns what the store needs to join. Raises StartupError if the libraries for that are missing."""
    if find_spec("nats") is None:
        raise StartupError("MOORAGE_NATS_URL needs nats-py. Install Moorage with its extra: moorage[cluster].")
    check = await asyncio.to_thread(derive_key, options.secrets_key, "check")
    return Joining(check.hex(), own_facts(workspace))


class Cluster:
    bus: "Bus"

    def __init__(self, store: Store, workspace: Path) -> None:
        self.name = store.machine
        self.machines: dict[str, Machine] = {}
        """All that have joined, this one too, as of the last heartbeat."""
        self.count_working: Callable[[], int] = lambda: 0
        self.on_change: list[Callable[[], None]] = []
        """Called when a machine has come, gone or restarted, and when NATS has."""
        self.on_heartbeat: list[Callable[[], None]] = []
        """Called every few seconds, to look in the database for what a lost message would have told."""
        self._store = store
        self._workspace = workspace
        self._records = SharedRecords(store, lambda: self.broadcast(RECORDS))
        self._handlers: dict[str, Handler] = {}
        self._is_due = asyncio.Event()
        self._heartbeat: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, options: ClusterOptions, store: Store, workspace: Path) -> "Cluster":
        """Connects a machine that the store has admitted. Others can call it after `start`. Raises StartupError."""
        from broker.cluster.bus import NO_NATS, Bus  # A Moorage of one machine does without NATS's client.

        self = cls(store, workspace)
        self.bus = Bus(await asyncio.to_thread(derive_key, options.secrets_key, "messages"), self._on_link_change)
        await self.refresh()
        try:
            await self.bus.connect(options, self.name)
        except StartupError:
            await self.close()  # Or the others would take it for online.
            raise
        if not self.bus.is_connected:
            log.warning("%s It goes on with its own sessions, and keeps trying.", NO_NATS)
        self._heartbeat = asyncio.create_task(self._beat())
        return self

    async def start(self) -> None:
        """Begins to answer calls, once every part has given its handlers."""
        await self.bus.serve(self._address(self.machines[self.name]), self._answer)
        await self.listen(RECORDS, lambda _: self._records.look())
        self.on_heartbeat.append(self._records.look)
        self._records.start()
        await self.listen(MEMBERS, lambda _: self._is_due.set())
        await self.broadcast(MEMBERS)

    async def close(self) -> None:
        if self._heartbeat:
            self._heartbeat.cancel()
        await self._records.close()
        with suppress(StoreUnavailableError):
            await self._store.renew_lease(own_facts(self._workspace), has_left=True)
        await self.broadcast(MEMBERS)
        await self.bus.close()

    # Who is there

    def is_online(self, name: str) -> bool:
        """Says whether a machine holds its lease, and so works, even if no call reaches it."""
        return name == self.name or (name in self.machines and self.machines[name].online)

    def is_reachable(self, name: str) -> bool:
        """Says whether a call to a machine can be expected to arrive."""
        machine = self.machines.get(name)
        return name == self.name or bool(machine and machine.online and machine.has_nats and self.bus.is_connected)

    async def find(self, name: str) -> Machine:
        """Returns a machine by its name. Raises NotFoundError."""
        if name not in self.machines:
            await self.refresh()
        if name not in self.machines:
            raise NotFoundError(f"There is no machine named {name[:80]!r}. There are: {', '.join(self.machines)}.")
        return self.machines[name]

    async def refresh(self) -> None:
        before, self.machines = _presence(self.machines), {it.name: it for it in await self._store.machines()}
        if before != _presence(self.machines):
            _call_all(self.on_change)

    # Calls to one machine

    def handle(self, topic: str, handler: Handler) -> None:
        self._handlers[topic] = handler

    async def call(self, name: str, topic: str, argument: Any = None, *, seconds: float = CALL_SECONDS) -> Any:
        """Runs a machine's handler at most once, and returns its result. Raises its error, or MachineAwayError."""
        if name == self.name:
            return await self._handlers[topic](argument)
        message = json.dumps([topic, argument]).encode()
        for is_last in (False, True):
            machine = await self.find(name)
            try:
                answer = await self.bus.request(self._address(machine), message, seconds) if machine.online else None
            except TimeoutError:
                raise MachineAwayError(f"The machine {name} did not answer in time.") from None
            if answer is not None:
                return _result_of(json.loads(answer))
            if not is_last:
                await self.refresh()  # It may have started again, under a new address.
        raise MachineAwayError(f"The machine {name} is away.")

    async def _answer(self, message: bytes) -> bytes:
        topic, argument = json.loads(message)
        try:
            if topic not in self._handlers:
                raise RequestError("old_machine", f"The Moorage on {self.name} is too old for that. Upgrade it.")
            return json.dumps({"result": await self._handlers[topic](argument)}).encode()
        except RequestError as error:
            failure = {"kinds": [kind.__name__ for kind in type(error).__mro__], "fields": vars(error)}
        except Exception:
            log.exception("A call of %s from another machine failed", topic)
            fields = {"code": "internal", "message": f"Moorage on {self.name} met an unexpected error."}
            failure = {"kinds": [RequestError.__name__], "fields": fields}
        return json.dumps({"error": failure}, default=str).encode()

    def _address(self, machine: Machine) -> str:
        """Returns a machine's subject. It changes at each start, so a call that was recorded cannot be played again."""
        return f"to.{machine.name.encode().hex()}.{machine.epoch}"

    # News for all

    async def broadcast(self, topic: str, news: Any = None) -> None:
        """Tells the other machines that listen. It may be lost, and someone who reaches NATS can repeat old news."""
        with suppress(MachineAwayError):
            await self.bus.publish(f"news.{topic}", json.dumps(news).encode())

    async def listen(self, topic: str, hear: Callable[[Any], None]) -> "Unsubscribe":
        return await self.bus.subscribe(f"news.{topic}", lambda message: hear(json.loads(message)))

    # The lease

    def _on_link_change(self) -> None:
        self._is_due.set()
        _call_all(self.on_change)

    async def _beat(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), HEARTBEAT_SECONDS)
            self._is_due.clear()
            before = self.machines.get(self.name)
            facts = own_facts(self._workspace, working=self.count_working(), has_nats=self.bus.is_connected)
            with suppress(StoreUnavailableError):
                await self._store.renew_lease(facts)
                await self.refresh()
                if not (before and before.online and before.has_nats == facts.has_nats):
                    await self.broadcast(MEMBERS)
                _call_all(self.on_heartbeat)


def _presence(machines: dict[str, Machine]) -> list[tuple[object, ...]]:
    return [(it.name, it.online, it.epoch, it.has_nats) for it in machines.values()]


def _call_all(listeners: list[Callable[[], None]]) -> None:
    for listener in listeners:
        asyncio.get_running_loop().call_soon(listener)  # One that fails is logged, and holds up nothing.


def _result_of(answer: dict[str, Any]) -> Any:
    """Returns a call's result, or raises its error again as the nearest kind that `broker.errors` has."""
    if "error" not in answer:
        return answer["result"]
    kind: type[RequestError] = next(getattr(errors, it) for it in answer["error"]["kinds"] if hasattr(errors, it))
    error = kind.__new__(kind, answer["error"]["fields"]["message"])
    vars(error).update(answer["error"]["fields"])
    raise error
