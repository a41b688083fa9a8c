"""Says what the command line needs of whatever runs its sessions, and implements that for a server."""

import asyncio
import io
import uuid
from collections.abc import AsyncGenerator, Callable
from typing import Any, BinaryIO, Protocol
from urllib.parse import quote, urlencode

from server.cli.client import Json, ServerAddress, ServerClient
from tools.common.text import valid

BRIEF_SECONDS = 10
"""For a request in the middle of a turn, which must not hold up a stop."""


class Channel(Protocol):
    """Follows one session from now on."""

    def send(self, type: str, **fields: Any) -> str:
        """Queues a command, and returns its id. A refusal comes as an `error` frame."""

    def frames(self) -> AsyncGenerator[Json]: ...


class Backend(Protocol):
    """Runs sessions for the command line. Its methods raise RequestError."""

    def page(self, session: str) -> str | None:
        """Returns the address of a session's page, if it has one."""

    def channel(self, session: str, note: Callable[[str], None]) -> Channel: ...

    async def create(self, **fields: Any) -> Json: ...

    async def session(self, session: str) -> Json: ...

    async def command(self, session: str, type: str, **fields: Any) -> None: ...

    async def attach(self, session: str, name: str, content: bytes) -> str:
        """Stores a file for a message, and returns the name that it got."""

    async def questions(self) -> list[Json]:
        """Returns the open questions of all sessions, each with its `session`."""

    async def give_secret(self, session: str, question: str, value: str) -> None: ...

    async def export(self, session: str, file: BinaryIO) -> None: ...


class ServerBackend:
    def __init__(self, server: ServerAddress) -> None:
        self._server = server

    def page(self, session: str) -> str:
        return f"{self._server.page_url}/s/{session}"

    def channel(self, session: str, note: Callable[[str], None]) -> Channel:
        return ServerClient(self._server, session, note)

    async def create(self, **fields: Any) -> Json:
        return await asyncio.to_thread(self._server.call, "POST", "/api/sessions", fields)

    async def session(self, session: str) -> Json:
        return await self._call("GET", session_path(session))

    async def command(self, session: str, type: str, **fields: Any) -> None:
        await self._call("POST", f"{session_path(session)}/commands", {"id": uuid.uuid4().hex, "type": type, **fields})

    async def attach(self, session: str, name: str, content: bytes) -> str:
        path = f"{session_path(session)}/artifacts?{urlencode({'name': name})}"
        return str((await asyncio.to_thread(self._server.upload, path, io.BytesIO(content)))[1]["name"])

    async def questions(self) -> list[Json]:
        return list((await self._call("GET", "/api/questions"))["questions"])

    async def give_secret(self, session: str, question: str, value: str) -> None:
        path = f"{session_path(session)}/questions/{quote(question, safe='')}/secret"
        await self._call("POST", path, {"value": value})

    async def export(self, session: str, file: BinaryIO) -> None:
        await asyncio.to_thread(self._server.download, f"{session_path(session)}/export", file)

    async def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        return await asyncio.to_thread(self._server.call, method, path, body, BRIEF_SECONDS)


def session_path(session: str) -> str:
    return f"/api/sessions/{quote(valid(session), safe='')}"
