"""Commits in a child's log what its parent's state asks of it. The ids of the commands make each act once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from broker.log.journal import Journal
from broker.permissions.profiles import max_mode
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.sessions.decisions import decide, limit_rights, receive
from broker.state.children import ChildOrder, ChildState
from broker.state.session import QueuedMessage, State
from broker.store import Store
from broker.workspaces.worktrees.service import Worktrees


@dataclass(frozen=True)
class Instructor:
    store: Store
    worktrees: Worktrees

    async def instruct(self, child: Journal, parent: Callable[[], State], known: ChildState) -> None:
        """Passes on the parent's limits, its prompt, and its stop or pause. Raises RequestError."""
        await child.commit(lambda state: new_limits(state, parent()))
        if known.stopped_in:
            await obey(child, "abort", order_id(known.stopped_in))
        if known.lacks_prompt:
            await self._give_prompt(child, parent(), known)
        if known.order and not known.is_aborted:
            await obey(child, known.order[0], order_id(known.order[1]))
        elif known.is_dismissed:
            await child.commit(_stop_if_woken)

    async def _give_prompt(self, child: Journal, parent: State, known: ChildState) -> None:
        start = known.start
        message = QueuedMessage(start.call, start.prompt, "steer", unattended=not parent.is_watched, sender="parent")
        if not start.is_elsewhere:
            await self.store.checkpoints.count_changes_for_parent(
                known.id, parent.turn.begun_in if parent.turn else known.seq
            )
        async with self.worktrees.using(child.state.workspace):  # It may have been cleaned up.
            await child.commit(lambda state: receive(state, message), command=start.call)


def new_limits(child: State, parent: State) -> Sequence[e.StoredEvent]:
    assert child.profile
    return limit_rights(child, max_mode(parent, child.profile), parent.sandbox)


def order_id(seq: int) -> str:
    """Returns the id of the command that passes on the stop, pause or resume at a seq of the parent's log."""
    return f"parent-{seq}"


async def obey(child: Journal, order: ChildOrder, id: str) -> None:
    command = c.COMMAND.validate_python({"type": order, "id": id})
    await child.commit(lambda state: decide(state, command), command=id)


def _stop_if_woken(child: State) -> list[e.StoredEvent]:
    """Stops a child that the end of a job, or a report, has started again."""
    if turn := child.turn:
        is_woken = turn.needs_reply and child.last_sender is None and not turn.aborting
    else:
        is_woken = child.is_woken and not child.ready_messages
    return [e.AbortRequested()] if is_woken else []
