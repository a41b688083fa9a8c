"""The agent loop: ask the session's state for the next step, and run it. After a restart, the same loop goes on."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from enum import Enum, auto

from broker.agent import inbox
from broker.errors import RequestError, StoreUnavailableError, TurnFailedError
from broker.log.journal import Journal
from broker.state.session import State

log = logging.getLogger(__name__)

MAX_CRASHES = 3


class Step(Enum):
    ADMIT_MESSAGES = auto()
    ASK_MODEL = auto()
    RUN_TOOL_CALLS = auto()
    WAIT_FOR_QUOTA = auto()
    COMPACT = auto()
    WARN_OF_REPEATING = auto()
    RESTORE_FILES = auto()
    FINISH = auto()
    ABORT = auto()
    STOP_CRASHING = auto()
    STOP_REPEATING = auto()
    STOP_FOR_HOOK = auto()


def next_step(state: State) -> Step | None:
    """Returns what to do next, or None while there is nothing to do or the person has to act."""
    turn = state.turn
    if turn is None:
        if state.restoring:
            return Step.RESTORE_FILES
        if state.compaction_requested:
            return Step.COMPACT
        return Step.ADMIT_MESSAGES if state.has_news else None
    if turn.aborting:
        return Step.ABORT
    if turn.crashes >= MAX_CRASHES:
        return Step.STOP_CRASHING
    if turn.started:
        return Step.RUN_TOOL_CALLS
    if state.hooks.halt:
        return Step.STOP_FOR_HOOK
    if turn.paused or turn.needs_an_answer:
        return None
    if turn.calls:
        return Step.RUN_TOOL_CALLS
    if turn.attempts.quota_wait or turn.attempts.given_up:
        return Step.WAIT_FOR_QUOTA
    if inbox.arrivals(state):
        return Step.ADMIT_MESSAGES
    if state.repetition.is_stuck and turn.needs_reply:
        return Step.STOP_REPEATING if state.repetition.was_warned else Step.WARN_OF_REPEATING
    if state.compaction_requested:
        return Step.COMPACT
    return Step.ASK_MODEL if turn.needs_reply else Step.FINISH


async def run(
    journal: Journal, steps: Mapping[Step, Callable[[], Awaitable[None]]], fail_turn: Callable[[str], Awaitable[None]]
) -> None:
    """Runs steps until none is due. A step that raises ends the turn with an error."""
    while step := next_step(journal.state):
        try:
            await steps[step]()
        except* StoreUnavailableError:
            raise  # The runner starts the loop again, and the step is still due.
        except* (RequestError, TurnFailedError) as errors:
            await fail_turn(str(errors.exceptions[0]))
        except* Exception as errors:
            log.exception("A step of session %s failed", journal.state.id)
            name = type(errors.exceptions[0]).__name__
            await fail_turn(f"Moorage met an unexpected error ({name}). The server's log has the details.")
