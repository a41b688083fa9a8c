"""Works out the event that takes a conversation back to before one of its events."""

from typing import TypeVar

from broker.errors import ConflictError, RequestError
from broker.log import transcript
from broker.protocol import events as e
from broker.state.session import TITLE_LENGTH, State
from broker.store import Store
from tools.common.text import one_line

T = TypeVar("T", bound=e.StoredEvent)


async def destination(store: Store, state: State, seq: int) -> e.UserMessage | e.Rewound:
    """Returns the event that a rewind goes back to. Raises RequestError if it is not one to go back to."""
    event = (await transcript.entry_at(store, state.id, seq)).event
    if not isinstance(event, e.UserMessage | e.Rewound):
        raise RequestError("invalid", "A session goes back to before a `user_message`, or undoes a `rewound`.")
    if not state.is_live(seq):
        raise ConflictError("abandoned", "The conversation has already gone back to before that.")
    return event


async def rewound(store: Store, state: State, seq: int) -> e.Rewound:
    """Builds the `rewound` event, except for the range that it abandons, whose end is known only at the commit."""
    event = await destination(store, state, seq)
    past = await transcript.branch_before(store, state, seq)
    prefix_at, _ = await _last(store, past, e.PrefixSet)
    compacted_at, compacted = await _last(store, past, e.Compacted)
    answered_at, answer = await _last(store, past, e.AssistantMessage)
    tokens = answer.usage.total if answer and answered_at > compacted_at else compacted.tokens_after if compacted else 0
    return e.Rewound(
        to=seq,
        undoes=isinstance(event, e.Rewound),
        abandoned=past.abandoned,
        prefix_at=prefix_at,
        context_from=compacted.kept_from if compacted else 0,
        context_tokens=tokens,
        title=await _title(store, state, past),
        agenda=await _agenda(store, past),
    )


async def _agenda(store: Store, past: State) -> e.Agenda:
    _, todos = await _last(store, past, e.TodosSet)
    agenda = e.Agenda(todos=todos.items if todos else ())
    async for entry in transcript.read(store, past, types=[e.PlanReviewed]):
        agenda = agenda.after(entry.event)
    return agenda


async def _title(store: Store, state: State, past: State) -> str | None:
    """Returns the title after the rewind, or None to keep it. One that came from the first message goes with it."""
    now, then = [await transcript.entries(store, each, limit=1, types=[e.UserMessage]) for each in (state, past)]
    if state.titled_by == "person" or now == then:
        return None
    _, titled = await _last(store, past, e.Titled)
    texts = [entry.event.text for entry in then if isinstance(entry.event, e.UserMessage)]
    return titled.title if titled and then and titled.by == "model" else one_line("".join(texts), TITLE_LENGTH)


async def _last(store: Store, state: State, kind: type[T]) -> tuple[int, T | None]:
    found = await transcript.entries(store, state, limit=1, types=[kind], newest=True)
    return next(((entry.seq, entry.event) for entry in found if isinstance(entry.event, kind)), (0, None))
