"""Sends sealed messages over NATS. A message arrives once or not at all, and nothing is kept for later."""

import asyncio
import hashlib
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from broker.cluster.envelopes import HEADER, Envelopes
from broker.cluster.options import ClusterOptions
from broker.errors import MachineAwayError, StartupError
from tools.common.background import BackgroundTasks
from tools.common.text import KIB, MIB

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1000 * KIB
"""NATS takes 1 MiB by default, with the envelope."""
MAX_PENDING_BYTES = 16 * MIB
MAX_REQUESTS_AT_ONCE = 1000
FIRST_ATTEMPT_SECONDS = 5
NO_NATS = "This machine cannot reach NATS, and so no other machine."

Unsubscribe = Callable[[], Awaitable[None]]


class Bus:
    def __init__(self, key: bytes, on_change: Callable[[], None]) -> None:
        """`on_change` is called whenever the connection comes or goes. Messages may have been missed by then."""
        self._envelopes = Envelopes(key)
        self._prefix = f"moorage.{hashlib.sha256(b'subjects' + key).hexdigest()[:12]}"
        self._on_change = on_change
        self._client = Client()
        self._tasks = BackgroundTasks()
        self._connecting: asyncio.Task[None] | None = None
        self._first_error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._early: dict[str, Callable[[Msg], Awaitable[None]]] | None = {}
        """The subscriptions that wait for the first connection. After that the client keeps them itself."""
        self._subscriptions: dict[str, Any] = {}
        self._answering = 0

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected and self._early is None

    async def connect(self, options: ClusterOptions, name: str) -> None:
        """Connects, and goes on trying if NATS is out of reach. Raises StartupError if NATS refuses this machine."""
        security = await asyncio.to_thread(_security, options)
        self._connecting = asyncio.create_task(self._connect(options, name, security))
        waited: list[asyncio.Future[Any]] = [self._connecting, self._first_error]
        await asyncio.wait(waited, timeout=FIRST_ATTEMPT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        error = self._connecting.exception() if self._connecting.done() else None
        error = error or (self._first_error.result() if self._first_error.done() else None)
        if error and (self._connecting.done() or _is_refusal(error)):
            await self.close()
            raise StartupError(f"NATS refused this machine: {error}. Check MOORAGE_NATS_URL and its credentials.")
        if not self.is_connected:
            log.warning("%s It goes on with its own sessions, and keeps trying.", NO_NATS)

    async def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        await self._tasks.cancel()
        with suppress(errors.Error, OSError, TimeoutError):
            await asyncio.wait_for(self._client.close(), FIRST_ATTEMPT_SECONDS)

    async def publish(self, subject: str, message: bytes) -> None:
        """Sends a message to all who listen to the subject. Raises MachineAwayError without NATS."""
        self._require_connection()
        try:
            await self._client.publish(self._full(subject), self._envelopes.seal(subject.encode(), message))
        except errors.MaxPayloadError:
            raise
        except errors.Error:
            raise MachineAwayError(NO_NATS) from None

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> Unsubscribe:
        """Calls a function with each message of a subject, in the order in which each sender sent them."""
        latest: dict[bytes, int] = {}

        async def receive(sent: Msg) -> None:
            if (message := self._envelopes.open(subject.encode(), sent.data, latest)) is not None:
                handle(message)

        return await self._listen(subject, receive)

    async def request(self, subject: str, message: bytes, seconds: float) -> bytes | None:
        """Returns the answer, or None if nobody listens. Raises MachineAwayError without NATS, or TimeoutError."""
        self._require_connection()
        envelope = self._envelopes.seal(subject.encode(), message)
        try:
            answer = await self._client.request(self._full(subject), envelope, timeout=seconds)
        except errors.NoRespondersError:
            return None
        except (TimeoutError, errors.MaxPayloadError):
            raise
        except errors.Error:
            raise MachineAwayError(NO_NATS) from None
        if (opened := self._envelopes.open(envelope[: HEADER.size], answer.data, {})) is None:
            raise TimeoutError  # Somebody without the key answered first.
        return opened

    async def serve(self, subject: str, answer: Callable[[bytes], Awaitable[bytes]]) -> Unsubscribe:
        """Answers the requests of a subject, side by side."""
        latest: dict[bytes, int] = {}

        async def reply(sent: Msg, message: bytes) -> None:
            try:
                sealed = self._envelopes.seal(sent.data[: HEADER.size], await answer(message))
                with suppress(errors.OutboundBufferLimitError, errors.ConnectionClosedError):
                    await self._client.publish(sent.reply, sealed)
            finally:
                self._answering -= 1

        async def receive(sent: Msg) -> None:
            message = self._envelopes.open(subject.encode(), sent.data, latest)
            if message is not None and sent.reply and self._answering < MAX_REQUESTS_AT_ONCE:
                self._answering += 1
                self._tasks.start(reply(sent, message))

        return await self._listen(subject, receive)

    async def _listen(self, subject: str, receive: Callable[[Msg], Awaitable[None]]) -> Unsubscribe:
        async def unsubscribe() -> None:
            (self._early or {}).pop(subject, None)
            if subscription := self._subscriptions.pop(subject, None):
                with suppress(errors.Error):
                    await subscription.unsubscribe()

        assert subject not in self._subscriptions, "A subject has one listener in a process."
        if self._early is None:
            await self._subscribe_now(subject, receive)
        else:
            self._early[subject] = receive
        return unsubscribe

    async def _subscribe_now(self, subject: str, receive: Callable[[Msg], Awaitable[None]]) -> None:
        self._subscriptions[subject] = await self._client.subscribe(
            self._full(subject), cb=receive, pending_bytes_limit=MAX_PENDING_BYTES
        )

    async def _connect(self, options: ClusterOptions, name: str, security: dict[str, Any]) -> None:
        async def changed() -> None:
            self._on_change()

        async def failed(error: Exception) -> None:
            log.info("NATS: %r", error)
            if not self._first_error.done():
                self._first_error.set_result(error)

        await self._client.connect(
            list(options.nats_urls),
            name=f"moorage {name}",
            error_cb=failed,
            disconnected_cb=changed,
            reconnected_cb=changed,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=4,  # So a link that drops everything is noticed within about 12 s.
            inbox_prefix=f"{self._prefix}.inbox",
            no_echo=True,
            **security,
        )
        while self._early:
            await self._subscribe_now(*self._early.popitem())
        self._early = None
        with suppress(errors.Error):
            await self._client.flush()
        self._on_change()

    def _require_connection(self) -> None:
        if not self.is_connected:
            raise MachineAwayError(NO_NATS)

    def _full(self, subject: str) -> str:
        return f"{self._prefix}.{subject}"


def _security(options: ClusterOptions) -> dict[str, Any]:
    """Returns the client's arguments for credentials and TLS. Raises StartupError."""
    arguments: dict[str, Any] = {}
    try:
        if options.credentials:
            options.credentials.open("rb").close()
            arguments["user_credentials"] = str(options.credentials)
        if options.ca_file or options.certificate or any(url.startswith("tls:") for url in options.nats_urls):
            arguments["tls"] = context = ssl.create_default_context(cafile=options.ca_file)
            if options.certificate:
                context.load_cert_chain(options.certificate)
    except OSError as error:
        raise StartupError(f"A file that a MOORAGE_NATS_ setting names cannot be used: {error}.") from None
    return arguments


def _is_refusal(error: BaseException) -> bool:
    """Says whether NATS was reached, and trying again would not help."""
    return isinstance(error, ssl.SSLError) or (isinstance(error, errors.Error) and not isinstance(error, UNREACHED))


UNREACHED = (errors.NoServersError, errors.TimeoutError, errors.StaleConnectionError)
