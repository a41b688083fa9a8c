"""Reads and follows another machine's session through the database alone."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from broker.cluster.cluster import Cluster
from broker.errors import NotFoundError, RequestError, StoreUnavailableError
from broker.log.feed import CATCH_UP_PAGE, Feed, Subscription
from broker.log.in_flight import InFlight
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.state.reducer import fold
from broker.state.session import State
from broker.store import LoadedSession, Store
from tools.common.text import one_line

POLL_SECONDS = 1
PREVIEW_LENGTH = 300
PING = "ping"


class LogReader:
    def __init__(self, cluster: Cluster, store: Store, feed: Feed) -> None:
        self._cluster = cluster
        self._store = store
        self._feed = feed
        cluster.handle(PING, _answer_ping)

    async def state(self, id: str) -> State:
        """Returns a session's state, with what waits for its machine. Raises RequestError."""
        return (await self._load(id)).state

    async def _load(self, id: str) -> LoadedSession:
        if (loaded := await self._store.load(id)) is None:
            raise NotFoundError("There is no such session.")
        away = self._away(loaded.state, await self._waiting(id))
        return replace(loaded, state=replace(loaded.state, away=away))

    @asynccontextmanager
    async def subscribe(self, id: str, after: int) -> AsyncIterator[Subscription]:
        """Yields a subscription that follows the log. It is dropped once the session's machine answers again."""
        loaded = await self._load(id)
        state, in_flight = loaded.state, InFlight(lambda _: None)
        assert state.away
        if loaded.draft:
            in_flight.restore(loaded.draft)
        opening = [state.away, *in_flight.replay()]
        subscription = Subscription(self._store, state, after, opening, questions=self._feed.open_questions)
        self._feed.add(None, subscription)
        following = asyncio.create_task(self._follow(state, subscription))
        following.add_done_callback(lambda _: subscription.drop())
        try:
            yield subscription
        finally:
            following.cancel()
            self._feed.remove(None, subscription)

    async def _follow(self, state: State, subscription: Subscription) -> None:
        waiting: list[c.Command] = []
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(StoreUnavailableError):
                machine, head, ids = await self._store.elsewhere.look(state.id)
                if head is None:
                    subscription.offer(e.SessionDeleted(id=state.id))
                    continue
                if machine != state.machine or await self._is_back(state.machine):
                    return
                while state.seq < head and (page := await self._following_entries(state)):
                    for entry in page:
                        subscription.offer(entry, state := fold(state, [entry]))
                if ids != [command.id for command in waiting]:
                    waiting = await self._waiting(state.id)
                if (away := self._away(state, waiting)) != state.away:
                    subscription.offer(away, state := replace(state, away=away))

    async def _following_entries(self, state: State) -> list[e.LogEntry]:
        return await self._store.entries(state.id, after=state.seq, limit=CATCH_UP_PAGE)

    async def _is_back(self, machine: str) -> bool:
        """Asks a machine itself, since one that has died counts as online until its lease runs out."""
        if self._cluster.is_reachable(machine):
            with suppress(RequestError):
                await self._cluster.call(machine, PING, seconds=POLL_SECONDS)
                return True
        return False

    async def _waiting(self, id: str) -> list[c.Command]:
        stored = await self._store.elsewhere.waiting(id)
        return await asyncio.to_thread(lambda: list(map(c.COMMAND.validate_json, stored)))

    def _away(self, state: State, waiting: list[c.Command]) -> e.Away:
        machines = self._cluster.machines
        is_online = state.machine in machines and machines[state.machine].online
        reachable = sorted(filter(self._cluster.is_reachable, machines), key=lambda it: it != self._cluster.name)
        return e.Away(
            machine=state.machine,
            is_online=is_online,
            messages=tuple(_shown(it) for it in waiting if isinstance(it, c.Send | c.AnswerCommand)),
            is_stopping=any(isinstance(it, c.Abort) for it in waiting),
            others=() if is_online else tuple(reachable),
        )


def _shown(message: c.Send | c.AnswerCommand) -> e.WaitingMessage:
    text = message.text if isinstance(message, c.Send) else f"Answer: {message.value}"
    preview = one_line(text[: 10 * PREVIEW_LENGTH], PREVIEW_LENGTH)
    return e.WaitingMessage(id=message.id, preview=preview or "Attached files")


async def _answer_ping(_: None) -> None:
    return None
