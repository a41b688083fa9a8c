"""Keeps a parent and its children in step.

`sync` compares the two states and commits what is missing in either log. It can run at any time and any number of
times, so a restart needs nothing but to run it again. Between two runs nothing waits.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager

from broker.errors import NotFoundError, RequestError, StoreUnavailableError
from broker.log.journal import Journal
from broker.permissions.profiles import max_mode
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.sessions.children import reports
from broker.sessions.decisions import decide, limit_rights, receive
from broker.state.children import ChildState
from broker.state.session import QueuedMessage, State
from broker.store import Store
from broker.workspaces.worktrees.service import Worktrees

HoldJournal = Callable[[str], AbstractAsyncContextManager[Journal]]
"""Loads a session for the length of a block. Raises NotFoundError or UnreadableLogError."""

FOR_CHILDREN = (e.AbortRequested, e.Paused, e.Resumed)
FOR_THE_PARENT = (
    *(e.TurnStarted, e.TurnEnded, e.Charge, e.Question, e.Answered, e.Paused, e.Resumed),
    *(e.ScreenAwaited, e.ScreenReturned, e.ChildUpdated, e.ChildEnded, e.AbortRequested),
    *(e.MessageHeld, e.MessageWithdrawn, e.Compacted, e.CompactionFailed, e.Restored),
)
"""The events in a child's log that can change its step, its cost or its status."""


class ChildFollower:
    """Follows the children of one loaded session."""

    def __init__(self, journal: Journal, store: Store, worktrees: Worktrees, hold: HoldJournal) -> None:
        self.due: set[str] = set()
        """The children that may be out of step."""
        self._journal = journal
        self._store = store
        self._worktrees = worktrees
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
                async with self._hold(id) as child:
                    await self._instruct(child, known)
                    await self._learn(child.state, known)
            except (StoreUnavailableError, asyncio.CancelledError):
                self.due.add(id)
                raise
            except RequestError as error:
                await self._give_up(known, error)

    async def _instruct(self, child: Journal, known: ChildState) -> None:
        """Passes on the parent's limits, its prompt, and its stop or pause. The ids make each act once."""
        parent, start = self._journal, known.start

        def limit(state: State) -> Sequence[e.StoredEvent]:
            assert state.profile
            return limit_rights(state, max_mode(parent.state, state.profile), parent.state.sandbox)

        await child.commit(limit)
        if known.status == "starting" and not known.is_aborted:
            is_unattended = not parent.state.is_watched
            message = QueuedMessage(start.call, start.prompt, "steer", unattended=is_unattended, sender="parent")
            seq = parent.state.turn.begun_in if parent.state.turn else known.seq
            await self._store.count_changes_for_parent(child.state.id, seq)
            async with self._worktrees.using(child.state.workspace):  # It may have been cleaned up.
                await child.commit(lambda state: receive(state, message), command=start.call)
        if known.order:
            command = c.COMMAND.validate_python({"type": known.order[0], "id": f"parent-{known.order[1]}"})
            await child.commit(lambda state: decide(state, command), command=command.id)
        elif known.is_dismissed:
            await child.commit(_stop_if_woken)

    async def _learn(self, child: State, known: ChildState) -> None:
        """Logs the child's progress in the parent, and its report if it has finished."""
        update = reports.update_for(child)
        if update.status == "working" and not update.step and known.status == "working":
            update = update.model_copy(update={"step": known.step})
        end = await self._end(child, known) if child.status == "idle" else None

        def unless_outdated(parent: State) -> list[e.StoredEvent]:
            now = parent.child(known.id)
            if now is None or now.seq != known.seq:  # It has been given more work, and is due again.
                return []
            is_known = (now.status, now.step, now.spending) == (update.status, update.step, update.spending)
            is_known &= parent.overspending_allowed.issuperset(update.overspending_allowed)
            return [*([] if is_known else [update]), *([end] if end else [])]

        await self._journal.commit(unless_outdated)

    async def _end(self, child: State, known: ChildState) -> e.ChildEnded | None:
        is_new = child.ended_in > known.reported_to
        if not (is_new or known.is_running):
            return None
        reason = child.last_end.reason if child.last_end and is_new else known.outcome or "aborted"
        is_awaited = known.outcome is None
        # The parent is told of what the person does there too, but starts no turn for it unless it lacked an answer.
        adds_an_answer = reason == "done" and (known.outcome != "done" or child.last_sender != "person")
        is_told = (is_new or is_awaited) and self._journal.state.is_live(known.seq)
        return e.ChildEnded(
            child=child.id,
            reason=reason,
            report=await reports.report_of(self._store, child, after=known.reported_to) if is_told else "",
            ended_in=child.ended_in,
            wakes=is_awaited or adds_an_answer,
        )

    async def _give_up(self, known: ChildState, error: RequestError) -> None:
        """Ends the wait for a child that is deleted, unreadable, or cannot take the prompt."""
        report = reports.DELETED.format(id=known.id) if isinstance(error, NotFoundError) else error.message
        end = e.ChildEnded(child=known.id, reason="error", report=report, ended_in=known.reported_to)
        await self._journal.record(
            lambda parent: [end] if known.id in (it.id for it in parent.running_children) else []
        )


def _stop_if_woken(child: State) -> list[e.StoredEvent]:
    """Stops a child that the end of a job, or a report, has started again."""
    if turn := child.turn:
        is_woken = turn.needs_reply and child.last_sender is None and not turn.aborting
    else:
        is_woken = child.is_woken and not child.ready_messages
    return [e.AbortRequested()] if is_woken else []
