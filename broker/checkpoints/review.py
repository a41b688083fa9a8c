"""The files that a turn, or a whole session, has changed."""

from dataclasses import dataclass, field
from functools import partial

from broker.checkpoints import compare
from broker.checkpoints.capture import LeftOut
from broker.checkpoints.compare import Change, Checkpoint
from broker.checkpoints.git import NoCheckpoint
from broker.checkpoints.keeper import Checkpoints
from broker.checkpoints.shelf import NONE_MADE, Shelf, Span, tree_of
from broker.state import State


@dataclass(frozen=True)
class Review:
    turns: list[int]
    """The seqs at which the live turns that changed files began."""
    since: int | None = None
    """The seq before which the files were as in `before`."""
    before: Checkpoint | None = None
    changes: list[Change] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=dict)
    note: str | None = None
    """Why something is missing."""

    @property
    def added(self) -> int:
        return sum(change.added or 0 for change in self.changes)

    @property
    def removed(self) -> int:
        return sum(change.removed or 0 for change in self.changes)


async def review(checkpoints: Checkpoints, state: State, turn: int | None = None) -> Review:
    """A turn from its start to its end. Without one, the files that any turn changed, from the first until now."""
    return await checkpoints.run(state, partial(_review, state, turn))


def _review(state: State, turn: int | None, shelf: Shelf) -> Review:
    spans = shelf.spans()
    turns = [span.seq for span in spans if _changed_files(span) and state.is_live(span.seq)]
    chosen = [span for span in spans if turn in (None, span.seq)]
    written = [span for span in chosen if _changed_files(span)]
    try:
        if not chosen:
            shelf.require_fit()
            return Review(turns, note=NONE_MADE if turn else None)
        note = chosen[-1].note
        if not written:
            latest = chosen[-1].after or chosen[-1].before
            return Review(turns, left_out=shelf.get(latest).left_out if latest else {}, note=note)
        first, last = written[0], written[-1]
        before = shelf.get(first.before or "")
        try:
            after = shelf.get(last.after) if turn and last.after else shelf.take()
        except NoCheckpoint as fault:
            if not last.after:
                raise
            after, note = shelf.get(last.after), fault.message
        changes = [change for change in shelf.changes(before, after) if not change.left_out]
        if turn is None:
            pairs = [(tree_of(span.before or ""), tree_of(span.after or after.id)) for span in written]
            paths = compare.touched(shelf.git, pairs)
            changes = [change for change in changes if change.path in paths]
        return Review(turns, first.seq, before, changes, after.left_out, note)
    except NoCheckpoint as fault:
        return Review(turns, note=fault.message)


def _changed_files(span: Span) -> bool:
    return span.is_open or bool(span.before and span.after and tree_of(span.before) != tree_of(span.after))
