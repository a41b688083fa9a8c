"""Combines two machines' changes to one file. Each function returns None if that cannot be done without a loss."""

from difflib import SequenceMatcher

from tools.common import text_file
from tools.memory import notes

MAX_LINES = 2000


def merge_notes(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merges a file in which each line stands for itself: it keeps both sides' additions and removals."""
    try:
        return notes.merge(*map(text_file.decode, (base, theirs, ours))).encode()
    except UnicodeError:
        return None


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merges changes to different lines."""
    original, *sides = (each.splitlines(keepends=True) for each in (base, ours, theirs))
    if b"\0" in base + ours + theirs or max(map(len, (original, *sides))) > MAX_LINES:
        return None
    changes = {
        (start, end, b"".join(side[first:last]))
        for side in sides
        for kind, start, end, first, last in SequenceMatcher(None, original, side).get_opcodes()
        if kind != "equal"
    }
    merged: list[bytes] = []
    done = -1
    for start, end, lines in sorted(changes):
        if start <= done:
            return None
        merged += [*original[max(done, 0) : start], lines]
        done = end
    return b"".join([*merged, *original[max(done, 0) :]])
