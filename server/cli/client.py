"""Talks to a server. Across a restart, no event is missed or repeated."""

import asyncio
import json
import shutil
import time
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from broker.errors import NotFoundError, RequestError
from broker.protocol.events import END_OF_LOG
from server.settings import Settings
from server.startup import home

Json = dict[str, Any]

TIMEOUT_SECONDS = 120
UPLOAD_SECONDS = 900
RETRY_SECONDS = 0.25
NO_SUCH_SESSION = 4404


class ServerAddress:
    """Finds the server, at the address in the settings or else on the home, and makes HTTP requests to it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        running = home.running_at(settings.home)
        url = settings.url or running
        if url is None:
            raise RequestError(
                "no_server",
                f"No server runs on {settings.home}. Start `moorage`, set MOORAGE_HOME, or give --url. "
                "`moorage run --standalone` needs no server.",
            )
        self.url = url
        own = (running, running.replace("//127.0.0.1:", "//localhost:"), settings.public_url) if running else ()
        self.is_of_home = url in own
        self.page_url = (self.is_of_home and settings.public_url) or url

    def locate(self) -> bool:
        """Finds the home's server again, which may have restarted on another port. Returns whether to try it."""
        url = self.settings.url or home.running_at(self.settings.home)
        self.url = url or self.url
        return url is not None

    def token(self) -> str | None:
        """Returns the token to send. The one in the home goes to no other server than the home's."""
        return home.known_token(self.settings) if self.is_of_home else self.settings.token

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"} if (token := self.token()) else {}

    def call(self, method: str, path: str, body: Json | None = None, seconds: int = TIMEOUT_SECONDS) -> Json:
        """Makes a JSON request and returns the answer. Raises RequestError."""
        with self._request(method, path, json.dumps(body) if body else None, "application/json", seconds) as response:
            return self._parse(response)

    def upload(self, path: str, file: BinaryIO) -> tuple[int, Json]:
        """Posts a file, and returns the status and the answer. Raises RequestError."""
        with self._request("POST", path, file, "application/octet-stream", UPLOAD_SECONDS) as response:
            return response.status, self._parse(response)

    def download(self, path: str, file: BinaryIO) -> None:
        """Writes a route's answer to a file. Raises RequestError."""
        with self._request("GET", path, None, "application/json", TIMEOUT_SECONDS) as response:
            shutil.copyfileobj(response, file)

    @contextmanager
    def _request(
        self, method: str, path: str, body: str | BinaryIO | None, media_type: str, seconds: int
    ) -> Iterator[HTTPResponse]:
        parts = urlsplit(self.url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        try:
            with closing(kind(parts.netloc, timeout=seconds)) as connection:
                connection.request(method, parts.path + path, body, self.headers() | {"Content-Type": media_type})
                response = connection.getresponse()
                if response.status == 401:
                    raise _wrong_token()
                if response.status >= 300:
                    error = self._parse(response).get("error")
                    if not (isinstance(error, dict) and "code" in error and "message" in error):
                        raise self._not_moorage(response)
                    raise RequestError(error["code"], error["message"])
                yield response
        except (OSError, HTTPException) as error:
            raise RequestError("no_server", f"The server at {self.url} does not answer: {error}.") from None

    def _parse(self, response: HTTPResponse) -> Json:
        with suppress(ValueError):
            if isinstance(answer := {} if response.status == 204 else json.load(response), dict):
                return answer
        raise self._not_moorage(response)

    def _not_moorage(self, response: HTTPResponse) -> RequestError:
        return RequestError("no_server", f"The answer from {self.url} (status {response.status}) is not Moorage's.")


class ServerClient:
    """Follows one session over its socket, and sends each command again until it is answered."""

    def __init__(self, server: ServerAddress, session: str, print_note: Callable[[str], None]) -> None:
        self._server = server
        self._session = session
        self._print_note = print_note
        self._seq = END_OF_LOG
        self._unanswered: dict[str, Json] = {}
        self._has_unsent = asyncio.Event()
        self._yielded: Counter[str] = Counter()
        """How much of the unfinished answer has been yielded, by kind of text."""

    def send(self, type: str, **fields: Any) -> str:
        """Queues a command, and returns its id."""
        id = uuid.uuid4().hex
        self._unanswered[id] = {"id": id, "type": type, **fields}
        self._has_unsent.set()
        return id

    async def frames(self) -> AsyncGenerator[Json]:
        """Yields the frames from now on, reconnecting as needed. Raises RequestError once that is hopeless."""
        while True:
            async with await self._connect() as socket:
                with suppress(ConnectionClosed):
                    async for frame in self._read(socket):
                        yield frame
            if socket.close_code == NO_SUCH_SESSION:
                raise NotFoundError("The session has been deleted.")
            self._print_note("The connection was lost. Waiting for the server…")
            await asyncio.sleep(RETRY_SECONDS)

    async def _connect(self) -> ClientConnection:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if self._server.locate():
                url = self._server.url
                address = f"ws{url.removeprefix('http')}/api/ws?session={self._session}&after={self._seq}"
                try:
                    return await connect(address, additional_headers=self._server.headers(), proxy=None, max_size=None)
                except (OSError, WebSocketException) as error:
                    if isinstance(error, InvalidStatus) and error.response.status_code == 401:
                        raise _wrong_token() from None
                    if isinstance(error, InvalidStatus) and error.response.status_code == 429:
                        raise RequestError(**json.loads(error.response.body)["error"]) from None
            await asyncio.sleep(RETRY_SECONDS)
        raise RequestError("no_server", "The server has not come back. The turn goes on when it does.")

    async def _read(self, socket: ClientConnection) -> AsyncIterator[Json]:
        received: Counter[str] = Counter()
        sender: asyncio.Task[None] | None = None
        try:
            async for text in socket:
                frame = json.loads(text)
                data = frame["data"]
                self._seq = frame.get("seq", self._seq)
                match frame["type"]:
                    case "synced":
                        self._seq = data["seq"]
                        sender = asyncio.create_task(self._send_commands(socket))
                    case "ack" | "error":
                        self._unanswered.pop(data["id"], None)
                    case "assistant_message":
                        received, self._yielded = Counter(), Counter()
                    case "delta":
                        # A new socket starts with all of the answer so far.
                        known = max(0, self._yielded[data["kind"]] - received[data["kind"]])
                        received[data["kind"]] += len(data["text"])
                        self._yielded |= received
                        data["text"] = data["text"][known:]
                        if not data["text"]:
                            continue
                yield frame
        finally:
            if sender:
                sender.cancel()

    async def _send_commands(self, socket: ClientConnection) -> None:
        sent: set[str] = set()
        with suppress(ConnectionClosed):
            while True:
                self._has_unsent.clear()
                for id, command in list(self._unanswered.items()):
                    if id not in sent:
                        sent.add(id)
                        await socket.send(json.dumps(command))
                await self._has_unsent.wait()


def _wrong_token() -> RequestError:
    return RequestError(
        "unauthorized", "The server does not take this token. Set MOORAGE_TOKEN as it is set for the server."
    )
