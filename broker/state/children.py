"""Defines what a parent knows of its children, and folds that from its log."""

from dataclasses import dataclass, field, replace
from typing import Literal

from broker.protocol import events as e

ChildOrder = Literal["abort", "pause", "resume"]


@dataclass(frozen=True)
class ChildState:
    start: e.ChildStarted
    """The call that last gave it work. The prompt is left out once the child has it."""
    seq: int
    """The seq of that event."""
    status: Literal["starting", "working", "asking", "paused", "idle"] = "starting"
    step: str = ""
    spending: e.Spending = field(default_factory=e.Spending)
    order: tuple[ChildOrder, int] | None = None
    """The parent's latest stop, pause or resume, which applies to the child too, with its seq."""
    stopped_in: int = 0
    """The seq of the latest such stop. It outlasts the child's end, since a machine that is away has yet to obey."""
    is_away: bool = False
    outcome: e.EndReason | None = None
    """How that work ended."""
    reported_to: int = 0
    """The seq of the child's latest `turn_ended` that has been reported."""
    untold: tuple[e.ChildEnded, ...] = ()
    """Reports that the model has yet to get."""
    wakes: bool = False
    is_dismissed: bool = False
    """Whether the parent was stopped or rewound after it had finished, so that only a message may start it again."""
    is_merged: bool = False
    """Whether the person has merged its branch since it last worked."""

    @property
    def id(self) -> str:
        return self.start.child

    @property
    def is_running(self) -> bool:
        return self.status != "idle"

    @property
    def lacks_prompt(self) -> bool:
        """Says whether the prompt is due, as far as the parent knows."""
        return self.status == "starting" and not self.is_aborted

    @property
    def is_aborted(self) -> bool:
        return self.order is not None and self.order[0] == "abort"

    @property
    def is_told_to_pause(self) -> bool:
        return self.order is not None and self.order[0] == "pause"


Children = tuple[ChildState, ...]


def fold_children(children: Children, entry: e.LogEntry, *, is_stopped: bool) -> Children:
    """Applies an entry. `is_stopped` says that the parent was stopped or has failed, so that nothing wakes it."""
    event = entry.event
    if isinstance(event, e.ChildStarted) and all(child.id != event.child for child in children):
        return (*children, ChildState(event, entry.seq))
    if isinstance(event, ABOUT_CHILDREN):
        return tuple(_fold_child(child, entry, is_stopped) for child in children)
    return children


ABOUT_CHILDREN = (
    *(e.ChildStarted, e.ChildUpdated, e.ChildEnded, e.ChildReported),
    *(e.ToolResult, e.AbortRequested, e.Paused, e.Resumed, e.TurnEnded, e.Rewound, e.GitAction),
)


def _fold_child(child: ChildState, entry: e.LogEntry, is_stopped: bool) -> ChildState:
    match event := entry.event:
        case e.ChildStarted(child=child.id):
            started = replace(child, start=event, seq=entry.seq, status="starting", step="")
            return replace(started, order=None, outcome=None, is_dismissed=False, is_merged=False)
        case e.ChildUpdated(child=child.id):
            start = child.start if event.status == "starting" else child.start.model_copy(update={"prompt": ""})
            updated = replace(child, start=start, status=event.status, step=event.step, spending=event.spending)
            return replace(updated, is_away=event.is_away, is_merged=child.is_merged and not updated.is_running)
        case e.ChildEnded(child=child.id):
            wakes = child.wakes or (event.wakes and not (is_stopped or child.is_aborted))
            untold = (*child.untold, event) if event.report else child.untold
            ended = replace(child, status="idle", order=None, outcome=event.reason, reported_to=event.ended_in)
            return replace(ended, untold=untold, wakes=wakes and bool(untold), is_dismissed=False, is_away=False)
        case e.ChildReported(child=child.id) | e.ToolResult(details={"child": child.id, "ended_in": int()}):
            untold = child.untold[1:] if isinstance(event, e.ChildReported) else _without(child.untold, event)
            return replace(child, untold=untold, wakes=child.wakes and bool(untold))
        case e.AbortRequested() if child.is_running:
            return replace(child, order=("abort", entry.seq), stopped_in=entry.seq, wakes=False)
        case e.AbortRequested():
            return replace(child, wakes=False, is_dismissed=child.outcome == "done")
        case e.Paused() | e.Resumed() if child.is_running and not child.is_aborted:
            return replace(child, order=("pause" if isinstance(event, e.Paused) else "resume", entry.seq))
        case e.GitAction(child=child.id):
            return replace(child, is_merged=not child.is_running)
        case e.TurnEnded(reason="error"):
            return replace(child, wakes=False)
        case e.Rewound() if any(first <= child.seq <= last for first, last in event.abandoned):
            return replace(child, untold=(), wakes=False, is_dismissed=child.outcome == "done")
    return child


def _without(untold: tuple[e.ChildEnded, ...], result: e.ToolResult) -> tuple[e.ChildEnded, ...]:
    return tuple(end for end in untold if end.ended_in != result.details["ended_in"])
