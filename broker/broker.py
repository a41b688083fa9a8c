"""The broker's interface to the server: it creates, commands, watches and deletes sessions."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import UTC, datetime

from broker.cluster.cluster import own_facts
from broker.errors import NotFoundError, OtherMachineError, RequestError
from broker.log.feed import Subscription
from broker.log.row_pacing import RowPacer
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.sessions import retention
from broker.sessions.creation import SessionRequest
from broker.state.folder import SessionFolder
from broker.store.machines import Machine
from broker.wiring import Wiring
from tools.base.screen import Screen
from tools.common.text import one_line


class Broker(Wiring):
    """Runs all sessions. Its methods change and watch them, and `Wiring` gives it the services that routes use."""

    async def create(self, request: SessionRequest) -> e.Session:
        """Creates a session. Raises RequestError."""
        return await self._sessions.creator.create(request)

    async def send(self, id: str, command: c.Command) -> None:
        """Handles a command, and returns once it is committed. Raises RequestError."""
        if self.elsewhere:
            await self.elsewhere.waiting.send(id, command)
            return
        async with self._sessions.hold(id) as runner:
            await self._dispatcher.handle(runner, command)

    async def update(
        self, id: str, *, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> e.Session:
        """Renames, pins or archives a session. What is None stays as it is."""
        events: list[e.StoredEvent] = []
        if title is not None:
            if not title.strip():
                raise RequestError("invalid", "The title is empty.")
            events.append(e.Titled(title=one_line(self.secrets.masker.mask(title), 200), by="person"))
        if (pinned, archived) != (None, None):
            events.append(e.Filed(pinned=pinned, archived=archived))
        async with self._sessions.hold(id) as runner:
            await runner.journal.commit(lambda _: events)
            return runner.journal.state.session

    async def review_spending_questions(self) -> None:
        """Resumes each turn that waits because of a cap or a price that has changed since."""
        await self._dispatcher.review_spending_questions()

    async def delete(self, id: str, condition: retention.Condition | None = None) -> None:
        """Deletes a session with its children, files and processes, unless the condition fails at that moment."""
        await self._deleter.delete(id, condition)

    @asynccontextmanager
    async def subscribe(self, id: str | None, after: int = 0) -> AsyncIterator[Subscription]:
        """Subscribes to one session's events past `after`, and to the list of sessions. The id may be None."""
        if id is None:
            subscription = Subscription(self._store, None, after, questions=self._feed.open_questions)
            self._feed.add(id, subscription)
        else:
            async with self._sessions.hold(id) as runner:
                # Nothing awaits between reading the state and subscribing, so there is no gap.
                state, in_flight = runner.journal.state, runner.journal.in_flight.replay()
                subscription = Subscription(self._store, state, after, in_flight, questions=self._feed.open_questions)
                self._feed.add(id, subscription)
        try:
            yield subscription
        finally:
            self._feed.remove(id, subscription)

    @asynccontextmanager
    async def watch(self, id: str | None, after: int = 0, *, is_page: bool = False) -> AsyncIterator[Subscription]:
        """Subscribes for a tab: also to the other machines' part of the list, and to a session that is on one."""
        async with AsyncExitStack() as stack:
            if self.elsewhere:
                await stack.enter_async_context(self.elsewhere.news.listening())
            try:
                subscription = await stack.enter_async_context(self.subscribe(id, after))
            except OtherMachineError:
                if not (self.elsewhere and id):
                    raise
                subscription = await stack.enter_async_context(self.elsewhere.reader.subscribe(id, after))
            if self.elsewhere:
                self.elsewhere.news.tabs.add(subscription)
                stack.callback(self.elsewhere.news.tabs.remove, subscription)
            if is_page:
                pacer = RowPacer(id, subscription.add, self._fetch_times)
                subscription.diverts = stack.enter_context(closing(pacer)).takes
            yield subscription

    async def machines(self) -> list[Machine]:
        """Returns the machines that share this Moorage, which may be only this one."""
        if self.cluster:
            await self.cluster.refresh()
            return list(self.cluster.machines.values())
        facts = own_facts(self.options.workspace, working=self.working, has_nats=False)
        return [Machine(name=self.options.machine, online=True, seen_at=datetime.now(UTC), **dict(facts))]

    @property
    def clients(self) -> int:
        """Counts the subscribers."""
        return self._feed.clients

    def folder(self, id: str) -> SessionFolder:
        return self.queries.folder(id)

    def screen(self, id: str, name: e.ScreenName) -> Screen:
        """Returns a session's browser or desktop, for the live view. Raises NotFoundError."""
        screen = self.tool_services[name].screen(id) if name in self.tool_services else None
        if screen is None:
            raise NotFoundError(f"There is no {name} to show.")
        return screen
