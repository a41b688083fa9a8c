"""Writes and reads Moorage's export format, in JSON lines: a header, every stored event, and the session's files."""

import asyncio
import base64
import io
import json
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import BinaryIO, Literal

from broker.errors import NotFoundError, RequestError
from broker.log.transcript import BATCH
from broker.protocol import events as e
from broker.secrets.events import masked
from broker.sessions.transfer.files import ReferencedFiles, append, is_portable, open_regular
from broker.sessions.transfer.lines import Json, JsonLines
from broker.sessions.transfer.source import SourceEvent, parse_time
from broker.state.folder import SESSIONS, SessionFolder
from broker.state.session import State
from broker.store import Store
from tools.common.masking import NO_SECRETS, Masker
from tools.files.encoding import SNIFFED_BYTES, is_binary

TYPE = "moorage_session"
VERSION = 1
CHUNK_BYTES = 768 * 1024


async def write(store: Store, state: State, folder: SessionFolder, masker: Masker) -> AsyncIterator[str]:
    """Yields a session's export file in pieces, abandoned branches included."""
    header = {"type": TYPE, "version": VERSION, "session": masked(state.session, masker).model_dump(mode="json")}
    yield _line(header | {"folder": str(folder.path), "tour": await folder.is_scratch(state.workspace)})
    referenced, after = ReferencedFiles(folder), 0

    def lines(entries: list[e.LogEntry]) -> str:
        entries = [replace(entry, event=masked(entry.event, masker)) for entry in entries] if masker else entries
        referenced.scan(text := "".join(f"{entry.frame}\n" for entry in entries))
        return text

    while after < state.seq:
        if not (entries := await store.entries(state.id, after=after, before=state.seq + 1, limit=BATCH)):
            raise NotFoundError("This session has been deleted.")
        yield await asyncio.to_thread(lines, entries)
        after = entries[-1].seq
    chunks = _chunks(folder, referenced, masker)
    while chunk := await asyncio.to_thread(next, chunks, ""):
        yield chunk
    yield _line({"type": "end"})


def _chunks(folder: SessionFolder, referenced: ReferencedFiles, masker: Masker) -> Iterator[str]:
    for path in referenced.paths():
        if file := open_regular(folder.path / path):
            with file:
                for data in _pieces(file, masker):
                    yield _line({"type": "file", "path": path, "data": base64.b64encode(data).decode()})


def _pieces(file: BinaryIO, masker: Masker) -> Iterator[bytes]:
    """Yields a file's content, masked if it is text. A log that is still growing ends where it was at first."""
    stream = (NO_SECRETS if is_binary(os.pread(file.fileno(), SNIFFED_BYTES, 0)) else masker).stream()
    for _ in range(0, os.fstat(file.fileno()).st_size or 1, CHUNK_BYTES):
        yield stream.feed(file.read(CHUNK_BYTES))
    if rest := stream.finish():
        yield rest


def _line(value: Json) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


class MoorageFile:
    """Reads an export file as the source of an import."""

    name: Literal["pi", "moorage"] = "moorage"

    def __init__(self, header: Json, lines: JsonLines, folder: SessionFolder) -> None:
        if header.get("version") != VERSION:
            raise RequestError("unknown_version", "This file is from a newer Moorage. Upgrade this one to import it.")
        self._lines = lines
        self._folder = folder
        self.is_scratch = header.get("tour") is True
        self._old_folder = str(header.get("folder"))
        try:
            session = header["session"]
            self.created_at = parse_time(session.get("created_at"))
            fields = {name: session[name] for name in ("workspace", "mode", "sandbox")}
            if project := session.get("project"):  # The worktree belongs to the original.
                fields |= {"workspace": project, "branch": session.get("branch")}
            self.created = e.SessionCreated(**fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise RequestError("not_a_session", "The file's first line is damaged, so it cannot be imported.") from None

    def events(self) -> Iterator[SourceEvent]:
        report, position, at, line, is_whole = self._lines.report, 0, self.created_at, 1, False
        for line, _, frame in self._lines:
            kind = frame.get("type")
            is_whole = kind == "end"
            try:
                if kind == "file":
                    self._append(line, frame["path"], base64.b64decode(frame["data"]))
                elif kind in e.STORED:
                    event = self._event(e.STORED[kind], frame["data"])
                    position, at = min(max(int(frame["seq"]), position), e.END_OF_LOG), parse_time(frame.get("at"), at)
                    yield SourceEvent(line, position, at, event)
                elif not is_whole:
                    report.unknown(line, "kind of event", kind)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
                report.malformed(line)
        if not is_whole:
            report.add(line, "the last that could be read; later messages and files are missing")

    def _event(self, kind: type[e.StoredEvent], data: Json) -> e.StoredEvent:
        if f"/{SESSIONS}/" in self._old_folder:
            data = json.loads(json.dumps(data).replace(_escaped(self._old_folder), _escaped(str(self._folder.path))))
        event = kind.model_validate(data)
        return (
            e.Configured(model=event.model, thinking=event.thinking) if isinstance(event, e.SessionCreated) else event
        )

    def _append(self, line: int, path: str, data: bytes) -> None:
        if is_portable(path):
            append(self._folder, path, io.BytesIO(data))
        else:
            self._lines.report.add(line, "left out, because the file's path is not one of a session's")


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
