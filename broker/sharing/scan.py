"""Looks through a session for keys, before it is shared or exported and while guests watch it."""

import asyncio
import codecs
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import BinaryIO, Literal

from pydantic import BaseModel, Field

from broker.log.transcript import BATCH
from broker.protocol import events as e
from broker.secrets.events import masked
from broker.sessions.queries import SessionQueries
from broker.sessions.transfer.files import ReferencedFiles, open_regular
from broker.sharing.excerpts import ExportExcerpt, GuestExcerpt
from broker.sharing.keys import Key, KeyMasker, keys_in, keys_in_json
from broker.state.session import State
from tools.common.text import KB
from tools.files.encoding import SNIFFED_BYTES, is_binary

MAX_FINDINGS = 100
SCAN_SECONDS = 20
MAX_KNOWN_KEYS = 500
REMEMBERED_SESSIONS = 16
CHUNK_BYTES = 128 * KB  # A pattern holds the interpreter for as long as it runs.
OVERLAP_BYTES = 10_000
PLACES = {
    e.UserMessage: "a message",
    e.MessageQueued: "a message",
    e.AssistantMessage: "an answer or a call",
    e.ToolResult: "a call’s result",
    e.JobStarted: "a command",
    e.JobEnded: "a command’s output",
    e.PrefixSet: "the system prompt",
    e.Compacted: "a summary",
}

Form = Literal["share", "jsonl", "markdown", "html"]


class Finding(BaseModel, defer_build=True):
    kind: str = Field(description="Such as `GitHub token`.")
    hint: str = Field(description="Its first few characters.")
    place: str = Field(description="Where it first occurs, in words.")
    seq: int | None = Field(description="The event in which it first occurs; null for the title or a file.")
    places: int = Field(default=1, description="How many events and files hold it.")
    value: str = Field(default="", exclude=True, repr=False)


class KeyReport(BaseModel, defer_build=True):
    findings: list[Finding]
    is_complete: bool = Field(description="False if the scan stopped at its limit of time or findings.")


@dataclass
class _KnownKeys:
    seq: int = 0
    values: set[str] = field(default_factory=set)


class KeyScanner:
    def __init__(self, queries: SessionQueries) -> None:
        self._queries = queries
        self._known: dict[str, _KnownKeys] = {}

    async def report(self, state: State, form: Form) -> KeyReport:
        """Lists the keys in what a shared view or an export of that format holds."""
        folder, masker, found = self._queries.folder(state.id), self._queries.masker, _Findings()
        files = ReferencedFiles(folder)
        choose: Callable[[e.LogEntry], e.LogEntry | None] = (
            GuestExcerpt(folder) if form == "share" else ExportExcerpt(folder)
        ).of

        def scan(entries: list[e.LogEntry]) -> None:
            if form == "jsonl":
                files.scan("".join(entry.data for entry in entries))
            else:
                entries = [kept for entry in entries if state.is_live(entry.seq) and (kept := choose(entry))]
            for entry in entries:
                place = PLACES.get(type(entry.event), f"the event {entry.event.type}")
                found.add(_keys_of(masked(entry.event, masker)), place, entry.seq)

        def scan_files() -> None:
            for path in files.paths():
                if file := open_regular(folder.path / path):
                    with file:
                        pieces = takewhile(lambda _: not found.must_stop(), _pieces_of(file))
                        found.add((key for it in pieces for key in keys_in(masker.mask(it))), f"the file {path}")

        async for entries in self._batches(state, after=0):
            if found.must_stop():
                break
            await asyncio.to_thread(scan, entries)
        await asyncio.to_thread(scan_files)
        if state.titled_by == "person":  # Any other title comes from a message.
            found.add(keys_in(masker.mask(state.session.title)), "the title")
        return KeyReport(findings=list(found.by_value.values()), is_complete=found.is_complete)

    async def masker(self, state: State) -> KeyMasker:
        """Returns the guests' masker. It knows the whole log's keys, since an answer may repeat a hidden one."""
        known = self._known.pop(state.id, None) or _KnownKeys()
        self._known = dict([*self._known.items(), (state.id, known)][-REMEMBERED_SESSIONS:])
        async for entries in self._batches(state, after=known.seq):
            for value in await asyncio.to_thread(_values_in, entries):
                if len(known.values) < MAX_KNOWN_KEYS:
                    known.values.add(value)
            known.seq = max(known.seq, entries[-1].seq)
        return KeyMasker(self._queries.masker, known.values)

    async def _batches(self, state: State, after: int) -> AsyncIterator[list[e.LogEntry]]:
        while after < state.seq and (
            entries := await self._queries.entries(state.id, after=after, before=state.seq + 1, limit=BATCH)
        ):
            yield entries
            after = entries[-1].seq


class _Findings:
    def __init__(self) -> None:
        self.by_value: dict[str, Finding] = {}
        self.is_complete = True
        self._deadline = time.monotonic() + SCAN_SECONDS

    def must_stop(self) -> bool:
        self.is_complete &= time.monotonic() < self._deadline
        return not self.is_complete

    def add(self, keys: Iterable[Key], place: str, seq: int | None = None) -> None:
        kinds: dict[str, str] = {}
        for key in keys:
            kinds.setdefault(key.value, key.kind)
        for value, kind in kinds.items():
            if value in self.by_value:
                self.by_value[value].places += 1
            elif len(self.by_value) < MAX_FINDINGS:
                hint = f"{value[: min(10, len(value) // 4)]}…"
                self.by_value[value] = Finding(kind=kind, hint=hint, place=place, seq=seq, value=value)
            else:
                self.is_complete = False


def _pieces_of(file: BinaryIO) -> Iterator[str]:
    """Yields a text file in whole lines, each piece with the end of the one before. A binary file yields nothing."""
    start, data = os.pread(file.fileno(), SNIFFED_BYTES, 0), b""
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    while (is_wide or not is_binary(start)) and (more := file.read(CHUNK_BYTES)):
        data = data[-OVERLAP_BYTES:] + more + file.readline(OVERLAP_BYTES)
        yield (data.replace(b"\0", b"") if is_wide else data).decode(errors="replace")  # Keys are ASCII.


def _keys_of(event: e.StoredEvent) -> Iterator[Key]:
    # A provider's signatures are not keys, and an output's coloured copy only repeats its text.
    return keys_in_json(event.model_dump(mode="json", exclude={"blocks": {"__all__": {"echo"}}, "details": {"ansi"}}))


def _values_in(entries: list[e.LogEntry]) -> list[str]:
    return [key.value for entry in entries for key in _keys_of(entry.event)]
