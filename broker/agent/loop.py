"""The agent loop: ask the session's state for the next step, and run it. After a restart, the same loop goes on."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from enum import Enum, auto

from broker.agent import inbox
from broker.errors import RequestError, StoreUnavailableError, TurnFailedError
from broker.log.journal import Journal
from broker.state.session import State, Turn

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
    STOP_AT_LIMIT = auto()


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
    if turn.started - state.suspended_calls:
        return Step.RUN_TOOL_CALLS
    if state.hooks.halt:
        return Step.STOP_FOR_HOOK
    if turn.paused or turn.needs_an_answer:
        return None
    if turn.calls:
        return Step.RUN_TOOL_CALLS if not turn.started or _can_start_another(turn) else None
    if turn.attempts.quota_wait or turn.attempts.given_up:
        return Step.WAIT_FOR_QUOTA
    if inbox.arrivals(state):
        return Step.ADMIT_MESSAGES
    if state.repetition.is_stuck and turn.needs_reply:
        return Step.STOP_REPEATING if state.repetition.was_warned else Step.WARN_OF_REPEATING
    if state.compaction_requested:
        return Step.COMPACT
    if not turn.needs_reply:
        return Step.FINISH
    limit = state.profile and state.profile.max_requests
    return Step.STOP_AT_LIMIT if limit and turn.spending.requests >= limit else Step.ASK_MODEL


def _can_start_another(turn: Turn) -> bool:
    """Says whether the next call may start beside the suspended ones, as another call of their tool may."""
    call = next((call for call in turn.calls if call.id not in turn.started), None)
    if call is None or any(question.call == call.id for question in turn.questions):
        return False
    return any(each.name == call.name for each in turn.calls if each.id in turn.started)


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
