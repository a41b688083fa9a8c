"""Works out what follows from the review of a plan, and from going back to before one."""

from broker.errors import RequestError
from broker.log import transcript
from broker.permissions.modes import narrower
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store


def reviewed(state: State, question: e.Question, answer: c.AnswerCommand, default: e.Mode) -> list[e.StoredEvent]:
    """Returns the events that go with the answer to a plan. They share its commit, so no crash can part them."""
    proposed = _normalised(question.text)
    text = proposed if answer.text is None else _normalised(answer.text)
    is_approved = answer.value == "allow"
    if is_approved and proposed and not text:
        raise RequestError("invalid", "The edited plan is empty.")
    mode = mode_after_approval(state, question.mode or default) if is_approved and state.is_read_only else None
    review = e.PlanReviewed(
        text=text or proposed,
        is_approved=is_approved,
        is_edited=text not in ("", proposed),
        comment=(answer.reason or "").strip(),
        mode=mode,
    )
    return [review, e.Configured(mode=mode)] if mode and mode != state.mode else [review]


def withdrawn(state: State) -> list[e.StoredEvent]:
    """Returns the events that send an open plan back, since it would hold up the message that the person wrote."""
    plans = [asked for asked in state.turn.questions if asked.kind == "plan"] if state.turn else []
    return [
        event
        for asked in plans
        for event in (
            e.Answered(question=asked.question, value="withdrawn"),
            e.PlanReviewed(text=_normalised(asked.text), is_approved=False),
        )
    ]


async def is_planning_again(store: Store, state: State, seq: int) -> bool:
    """Says whether going back to just before `seq` takes back the approval that ended the mode `plan`."""
    later = [entry.event async for entry in transcript.read(store, state, after=seq - 1, types=[e.PlanReviewed])]
    if state.is_read_only or not any(isinstance(event, e.PlanReviewed) and event.mode for event in later):
        return False
    # Settings are not rewound, so the mode of that time may have been set on any branch.
    kinds = (e.SessionCreated, e.Configured)
    while batch := await store.entries(state.id, before=seq, limit=transcript.BATCH, types=kinds, newest=True):
        for entry in reversed(batch):
            if isinstance(entry.event, kinds) and entry.event.mode:
                return entry.event.mode == "plan"
        seq = batch[0].seq
    return False


def mode_after_approval(state: State, default: e.Mode) -> e.Mode:
    """Returns the mode that approving a plan leads to. `default` is for a session that began in the mode `plan`."""
    if state.mode != "plan":
        return state.mode
    return narrower(state.mode_before_plan or ("ask" if default == "plan" else default), state.max_mode)


def _normalised(text: str) -> str:
    """Returns a text as a browser's form would give it back unedited."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
