"""Lets the person list the kinds of agent, and write their own. Other tools' files are only read."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from broker.errors import ConflictError, NotFoundError, RequestError
from tools.agents.kinds import AgentKind, KindSource, parse_kind, text_of
from tools.agents.library import MAX_FILE_BYTES, AgentLibrary
from tools.common import durable
from tools.common.text import Text
from tools.errors import ToolError
from tools.skills.scan import read_bytes

CHANGED = "That file has changed since you opened it, so it was left as it is. Your text is still here."


class AgentFile(BaseModel, frozen=True, defer_build=True):
    name: Text
    source: KindSource
    path: Text
    file: Text | None = Field(description="Its path below the home's `agents`; null if it cannot be edited here.")
    description: Text
    content: Text
    notes: tuple[Text, ...] = Field(description="What in the file has no effect.")
    error: Text | None = Field(description="Why it cannot be used.")


class AgentFiles:
    def __init__(self, library: AgentLibrary, default_workspace: Path) -> None:
        self._library = library
        self._default_workspace = default_workspace
        self._lock = asyncio.Lock()

    async def all(self, workspace: str = "") -> list[AgentFile]:
        def read() -> list[AgentFile]:
            folder = self._default_workspace / os.path.expanduser(workspace)
            return [self._describe(kind) for kind in self._library.kinds([folder])]

        return await asyncio.to_thread(read)

    async def save(self, file: str, content: str, base: str | None) -> AgentFile:
        """Writes one of the person's files, if it still holds `base`, or for None is new. Raises RequestError."""
        path, data = self._path(file), content.encode()
        if len(data) > MAX_FILE_BYTES:
            raise RequestError("bad_agent", f"An agent's file can have at most {MAX_FILE_BYTES:,} bytes.")

        def write() -> AgentFile:
            kind = parse_kind(data, "user", path)
            if kind.error:
                raise RequestError("bad_agent", kind.error)
            if _content(path) not in (base, content):
                if base is None:
                    raise ConflictError("exists", f"You have an agent in {path.name} already. Give this another name.")
                raise ConflictError("changed_elsewhere", CHANGED)
            durable.write(Path(os.path.realpath(path)), data)
            return self._describe(kind)

        async with self._lock:
            return await asyncio.to_thread(write)

    async def delete(self, file: str) -> str:
        """Deletes one of the person's files, and returns what it held. Raises RequestError."""
        path = self._path(file)

        def remove() -> str:
            if (content := _content(path)) is None:
                raise NotFoundError("There is no such agent.")
            path.unlink()
            return content

        async with self._lock:
            return await asyncio.to_thread(remove)

    def _path(self, file: str) -> Path:
        is_plain = file.isprintable() and len(file.encode()) <= 200 and {"", ".."}.isdisjoint(file.split("/"))
        if not (is_plain and file.lower().endswith(".md")):
            raise RequestError("bad_name", "An agent's file has a name such as `reviewer.md`.")
        return self._library.folder / file

    def _describe(self, kind: AgentKind) -> AgentFile:
        path, content = Path(kind.path), None
        with suppress(ConflictError):
            content = _content(path)
        is_editable = kind.source == "user" and content is not None
        return AgentFile(
            name=kind.name,
            source=kind.source,
            path=kind.path,
            file=str(path.relative_to(self._library.folder)) if is_editable else None,
            description=kind.description,
            content=content or "",
            notes=kind.notes,
            error=kind.error,
        )


def _content(path: Path) -> str | None:
    try:
        return text_of(read_bytes(path, MAX_FILE_BYTES)) if os.path.lexists(path) else None
    except ToolError as error:
        raise ConflictError("changed_elsewhere", str(error)) from None
