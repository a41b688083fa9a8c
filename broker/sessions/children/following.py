"""Keeps a parent and its children in step.

`sync` compares the two states and commits what is missing in either log. It can run at any time and any number of
times, so a restart needs nothing but to run it again. Between two runs nothing waits.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from broker.errors import NotFoundError, OtherMachineError, RequestError, StoreUnavailableError
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.sessions.children import reports
from broker.sessions.children.instructing import Instructor
from broker.sessions.children.remote_children import RemoteChildren, Sighting
from broker.state.children import ChildState
from broker.state.session import State

HoldJournal = Callable[[str], AbstractAsyncContextManager[Journal]]
"""Loads a session for the length of a block. Raises NotFoundError, OtherMachineError or UnreadableLogError."""

FOR_CHILDREN = (e.AbortRequested, e.Paused, e.Resumed)
FOR_THE_PARENT = (
    *(e.TurnStarted, e.TurnEnded, e.Charge, e.Question, e.Answered, e.Paused, e.Resumed),
    *(e.ScreenAwaited, e.ScreenReturned, e.ChildUpdated, e.ChildEnded, e.AbortRequested),
    *(e.MessageHeld, e.MessageWithdrawn, e.Compacted, e.CompactionFailed, e.Restored),
)
"""The events in a child's log that can change its step, its cost or its status."""


class Parent(Protocol):
    """What a child needs of its parent, on the same machine or on another."""

    def check_child(self, id: str) -> None:
        """Has the parent look at a child soon."""

    async def root_above(self, child: Journal) -> State:
        """Brings a child up to date, and returns the state of the top session with all that the child has done."""


class ChildFollower:
    """Follows the children of one loaded session."""

    def __init__(
        self, journal: Journal, instructor: Instructor, hold: HoldJournal, remote: RemoteChildren | None
    ) -> None:
        self.due: set[str] = set()
        """The children that may be out of step."""
        self._journal = journal
        self._instructor = instructor
        self._remote = remote
        self._hold = hold
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def on_commit(self, event: e.StoredEvent) -> None:
        if isinstance(event, e.ChildStarted):
            self.due.add(event.child)
        elif isinstance(event, FOR_CHILDREN):
            self.check_all()
        elif isinstance(event, e.RightsLimited) or (isinstance(event, e.Configured) and (event.mode or event.sandbox)):
            # Also those that have finished, since the person can still run a command or commit there.
            self.due.update(child.id for child in self._journal.state.children)

    def check_all(self) -> None:
        self.due.update(child.id for child in self._journal.state.running_children)

    async def sync_all(self, children: Sequence[ChildState]) -> None:
        await asyncio.gather(*(self.sync(child.id) for child in children))

    async def sync(self, id: str) -> None:
        async with self._locks[id]:
            self.due.discard(id)
            known = self._journal.state.child(id)
            if known is None:
                return
            try:
                await self._sync(known)
            except (StoreUnavailableError, asyncio.CancelledError):
                self.due.add(id)
                raise
            except RequestError as error:
                await self._give_up(known, error)

    async def _sync(self, known: ChildState) -> None:
        try:
            async with self._hold(known.id) as child:
                await self._instructor.instruct(child, lambda: self._journal.state, known)
                await self._learn(Sighting(child.state), known)
        except OtherMachineError:
            assert self._remote
            await self._learn(await self._remote.sight(self._journal.state, known), known)

    async def _learn(self, seen: Sighting, known: ChildState) -> None:
        """Logs the child's progress in the parent, and its report if it has finished."""
        child, update = seen.state, reports.update_for(seen.state)
        if seen.lacks_prompt:
            update = update.model_copy(update={"status": "starting"})
        elif seen.lacks_stop and (seen.is_away or not known.is_running):  # It obeys before it does anything else.
            update = update.model_copy(update={"status": "idle", "step": ""})
        elif update.status == "working" and not update.step and known.status == "working":
            update = update.model_copy(update={"step": known.step})
        update = update.model_copy(update={"is_away": seen.is_away and update.status != "idle"})
        end = await self._end(child, known) if update.status == "idle" else None

        def unless_outdated(parent: State) -> list[e.StoredEvent]:
            now = parent.child(known.id)
            if now is None or now.seq != known.seq:  # It has been given more work, and is due again.
                return []
            is_known = (now.status, now.step, now.spending) == (update.status, update.step, update.spending)
            is_known &= now.is_away == update.is_away
            is_known &= parent.overspending_allowed.issuperset(update.overspending_allowed)
            return [*([] if is_known else [update]), *([end] if end else [])]

        await self._journal.commit(unless_outdated)

    async def _end(self, child: State, known: ChildState) -> e.ChildEnded | None:
        is_new = child.ended_in > known.reported_to and child.status == "idle"
        if not (is_new or known.is_running):
            return None
        reason = child.last_end.reason if child.last_end and is_new else known.outcome or "aborted"
        is_awaited = known.outcome is None
        # The parent is told of what the person does there too, but starts no turn for it unless it lacked an answer.
        adds_an_answer = reason == "done" and (known.outcome != "done" or child.last_sender != "person")
        is_told = (is_new or is_awaited) and self._journal.state.is_live(known.seq)
        is_told &= child.status == "idle"  # One that has yet to stop is reported when it has.
        return e.ChildEnded(
            child=child.id,
            reason=reason,
            report=await reports.report_of(self._instructor.store, child, known) if is_told else "",
            ended_in=child.ended_in if is_new else known.reported_to,
            wakes=is_awaited or adds_an_answer,
        )

    async def _give_up(self, known: ChildState, error: RequestError) -> None:
        """Ends the wait for a child that is deleted, unreadable, or cannot take the prompt."""
        report = reports.DELETED.format(id=known.id) if isinstance(error, NotFoundError) else error.message
        end = e.ChildEnded(child=known.id, reason="error", report=report, ended_in=known.reported_to)
        await self._journal.record(
            lambda parent: [end] if known.id in (it.id for it in parent.running_children) else []
        )
