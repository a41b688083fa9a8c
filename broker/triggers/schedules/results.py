"""Reads from a session's log how a run went."""

from typing import Any

from broker.log import transcript
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store
from broker.triggers.schedules.records import RunRecord
from tools.common.text import one_line

QUIET = "Nothing to report"
DECLINED = "The model declined to answer."
RESULT_CHARACTERS = 300
READ = (e.UserMessage, e.AssistantMessage, e.Consulted, e.TurnEnded)


async def outcome_of(store: Store, state: State, message: str) -> dict[str, Any]:
    """Returns the fields of a run that has ended, given the id of its message."""
    sent_in = await _seq_of(store, state, message)
    if sent_in is None:  # It was withdrawn or rewound.
        return {"outcome": "stopped"}
    spending, answer, end = e.Spending(), None, None
    async for entry in transcript.read(store, state, after=sent_in, types=READ):
        event = entry.event
        if isinstance(event, e.UserMessage) and end:
            break
        spending = spending.plus(event) if isinstance(event, e.Charge) else spending
        answer = entry if isinstance(event, e.AssistantMessage) else answer
        end = entry if isinstance(event, e.TurnEnded) else end
    if state.run and state.run.message == message:  # This also counts its sub-agents.
        spending = state.spending - state.run.spent_before
    if not (end and isinstance(end.event, e.TurnEnded)) or end.event.reason == "aborted":
        return {"outcome": "stopped", "spending": spending}
    if end.event.reason == "error":
        return {"outcome": "failed", "spending": spending, "result_in": end.seq}
    if answer and isinstance(answer.event, e.AssistantMessage) and answer.event.stop == "refusal":
        return {"outcome": "failed", "spending": spending, "problem": DECLINED}
    is_quiet = answer is None or _text_of(answer.event).strip(" \n.*`\"'").lower() in ("", QUIET.lower())
    return {"outcome": "quiet" if is_quiet else "done", "spending": spending, "result_in": answer and answer.seq}


async def result_of(store: Store, run: RunRecord) -> str:
    """Returns the start of a run's answer, or why it failed."""
    if run.problem or not (run.session and run.result_in):
        return run.problem
    found = await store.entries(run.session, after=run.result_in - 1, before=run.result_in + 1, limit=1)
    return one_line(_text_of(found[0].event), RESULT_CHARACTERS) if found else "Its session has been deleted."


def _text_of(event: e.StoredEvent) -> str:
    if isinstance(event, e.TurnEnded):
        return event.message or ""
    return event.text if isinstance(event, e.AssistantMessage) else ""


async def _seq_of(store: Store, state: State, message: str) -> int | None:
    before = None
    while batch := await transcript.entries(store, state, before=before, limit=20, types=[e.UserMessage], newest=True):
        for entry in batch:
            if isinstance(entry.event, e.UserMessage) and entry.event.message == message:
                return entry.seq
        before = batch[0].seq
    return None
