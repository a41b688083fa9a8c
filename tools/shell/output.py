"""Bounded, valid text from a command's output file."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tools.common import durable
from tools.common.text import head, human_size, tail, valid
from tools.shell.output_writer import KEPT_START

LIVE_BYTES = 8_000
CHUNK_BYTES = 100_000
COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
# Control sequences, strings such as titles and links, and the short escapes.
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)")


def excerpt(path: Path, limit: int, offset: int = 0, stop: int | None = None) -> str:
    """Returns the output between two offsets within `limit` bytes, if need be cut around a note that names the file."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            start = valid(
                file.read(limit + 1 if stop is None else min(limit + 1, stop - offset)).decode(errors="replace")
            )
            if len(start.encode()) <= limit:
                return start
            durable.sync(file.fileno())  # The log is about to point to it.
            size = file.seek(0, os.SEEK_END) if stop is None else stop
            end = valid(file.read(size - file.seek(max(offset, size - limit))).decode(errors="replace"))
    except FileNotFoundError:
        return ""
    kept = "The full output" if size <= KEPT_START else f"The first {human_size(KEPT_START)} and the end"
    note = f"\n[… cut here. {kept} ({size:,} bytes): {valid(str(path))} …]\n"
    room = max(0, limit - len(note.encode()))
    # The end gets more, since that is where a failure is reported.
    start, end = head(start, room // 3), tail(end, room - room // 3)
    whole_start, whole_end = start.rpartition("\n")[0], end.partition("\n")[2]
    start = whole_start if len(whole_start) > len(start) * 0.8 else start
    end = whole_end if len(whole_end) > len(end) * 0.8 else end
    return head(start + note + end, limit)


def unread_range(path: Path, offset: int) -> tuple[int, int]:
    """Returns the offsets between which a reader who came to `offset` goes on. It ends with a whole character."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 3))
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            decoder.decode(file.read(min(size, 3)))
    except FileNotFoundError:
        return 0, 0
    stop = size - len(decoder.getstate()[0])
    # A file that has shrunk has lost its middle, and goes on after the part that is kept.
    return min(offset if offset <= size else KEPT_START, stop), stop


def read_chunks(path: Path) -> Iterator[str]:
    """Yields the output so far as plain text, in chunks that end with a line where they can."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with suppress(FileNotFoundError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while file.tell() < size and (data := file.read(CHUNK_BYTES) + file.readline(CHUNK_BYTES)):
            yield plain(valid(decoder.decode(data, file.tell() >= size)))


def plain(text: str) -> str:
    """Returns what a terminal would leave to read: no escapes, and only the last state of a progress bar."""
    return _apply_carriage_returns(ESCAPE.sub("", text))


def coloured(text: str) -> str | None:
    """Returns the text as `plain` does, but with its colours. None if it has none."""
    if not COLOUR.search(text):
        return None
    return _apply_carriage_returns(ESCAPE.sub(lambda escape: escape[0] if COLOUR.fullmatch(escape[0]) else "", text))


def _apply_carriage_returns(text: str) -> str:
    if "\r" not in text:
        return text
    return "\n".join(
        next((state for state in reversed(line.split("\r")) if COLOUR.sub("", state)), "") for line in text.split("\n")
    )


class OutputFollower:
    """Reads what is new in a growing file, and skips ahead when it falls behind."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self, *, final: bool) -> str:
        try:
            with self._path.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                skips = not 0 <= size - self._offset <= LIVE_BYTES
                start = file.seek(max(0, size - LIVE_BYTES) if skips else self._offset)
                data = file.read(size - start)
        except FileNotFoundError:
            return ""
        self._offset = start + len(data)
        if not skips:
            return valid(self._decoder.decode(data, final))
        self._decoder.reset()
        text = valid(self._decoder.decode(data, final))
        return "\n[…]\n" + (text.partition("\n")[2] or text.lstrip("\ufffd"))
