"""Sends sealed messages over NATS. A message arrives once or not at all, and nothing is kept for later."""

import asyncio
import hashlib
import logging
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from broker.cluster.envelopes import HEADER, Envelopes
from broker.cluster.nats_security import client_arguments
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
RETRY_SECONDS = 1
NO_NATS = "This machine cannot reach NATS, and so no other machine."

TRANSIENT_ERRORS = (
    *(errors.NoServersError, errors.TimeoutError, errors.StaleConnectionError, errors.ConnectionClosedError),
    *(errors.SlowConsumerError, ssl.SSLEOFError),
)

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
        self._first_attempt: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._receivers: dict[str, Callable[[Msg], Awaitable[None]]] = {}
        self._subscriptions: dict[str, Any] = {}
        self._is_ready = False
        """Whether the client has been given the receivers. It then keeps them itself, also when it reconnects."""
        self._last_refusal = ""
        self._answering = 0

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected and self._is_ready

    async def connect(self, options: ClusterOptions, name: str) -> None:
        """Connects, and goes on trying if NATS is out of reach. Raises StartupError if NATS refuses this machine."""
        security = await asyncio.to_thread(client_arguments, options)
        self._connecting = asyncio.create_task(self._stay_connected(options, name, security))
        await asyncio.wait([self._first_attempt], timeout=FIRST_ATTEMPT_SECONDS)
        if not self._first_attempt.done():
            self._first_attempt.set_result(None)
        if (error := self._first_attempt.result()) and _is_refusal(error):
            await self.close()
            raise StartupError(_explained(error))

    async def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        await self._tasks.cancel()
        with suppress(errors.Error, OSError, TimeoutError):
            await asyncio.wait_for(self._client.close(), FIRST_ATTEMPT_SECONDS)

    async def check(self) -> float:
        """Returns the seconds to NATS and back. Raises StartupError if its settings would break the cluster."""
        if self._client.max_payload < MAX_MESSAGE_BYTES + KIB:
            raise StartupError(f"NATS takes messages of only {self._client.max_payload} bytes. Set max_payload: 1MB.")
        started = time.monotonic()
        try:
            await self.request("nobody", b"", FIRST_ATTEMPT_SECONDS)
        except (TimeoutError, MachineAwayError):
            raise StartupError("NATS passes nothing on. Let this user publish and subscribe to `moorage.>`.") from None
        return time.monotonic() - started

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
            self._receivers.pop(subject, None)
            if subscription := self._subscriptions.pop(subject, None):
                with suppress(errors.Error):
                    await subscription.unsubscribe()

        assert subject not in self._receivers, "A subject has one listener in a process."
        self._receivers[subject] = receive
        if self._is_ready:
            with suppress(errors.ConnectionClosedError):  # The next client will be given it.
                await self._subscribe_now(subject)
        return unsubscribe

    async def _subscribe_now(self, subject: str) -> None:
        self._subscriptions[subject] = await self._client.subscribe(
            self._full(subject), cb=self._receivers[subject], pending_bytes_limit=MAX_PENDING_BYTES
        )

    async def _stay_connected(self, options: ClusterOptions, name: str, security: dict[str, Any]) -> None:
        """Makes a new client whenever the old one has closed for good, as it does when NATS sends it an error."""
        task = asyncio.current_task()
        while task and not task.cancelling():  # The client swallows some cancellations.
            closed = asyncio.Event()
            try:
                await self._connect(options, name, security, closed)
                await closed.wait()
            except (errors.Error, OSError) as error:
                await self._note_failure(error)
            self._is_ready, self._subscriptions = False, {}
            self._on_change()
            await asyncio.sleep(RETRY_SECONDS)
            self._client = Client()

    async def _connect(
        self, options: ClusterOptions, name: str, security: dict[str, Any], closed: asyncio.Event
    ) -> None:
        async def note_change() -> None:
            if self.is_connected:
                self._last_refusal = ""
                if not self._first_attempt.done():
                    self._first_attempt.set_result(None)
            self._on_change()

        async def note_close() -> None:
            closed.set()

        await self._client.connect(
            list(options.nats_urls),
            name=f"moorage {name}",
            error_cb=self._note_failure,
            disconnected_cb=note_change,
            reconnected_cb=note_change,
            closed_cb=note_close,
            max_reconnect_attempts=-1,
            reconnect_time_wait=RETRY_SECONDS,
            ping_interval=4,  # So a link that drops everything is noticed within about 12 s.
            inbox_prefix=f"{self._prefix}.inbox",
            no_echo=True,
            **security,
        )
        while waiting := self._receivers.keys() - self._subscriptions.keys():
            await self._subscribe_now(waiting.pop())
        self._is_ready = True
        with suppress(errors.Error):
            await self._client.flush()
        await note_change()

    async def _note_failure(self, error: Exception) -> None:
        # NATS hangs up on a client certificate that it does not take, and only sometimes gets to say why first.
        is_hang_up = isinstance(error, ConnectionResetError | BrokenPipeError | errors.UnexpectedEOF)
        if not (self._first_attempt.done() or is_hang_up):
            self._first_attempt.set_result(error)
        elif not _is_refusal(error):
            log.info("NATS: %r", error)
        elif self._last_refusal != str(error):
            self._last_refusal = str(error)
            log.warning("%s", _explained(error))

    def _require_connection(self) -> None:
        if not self.is_connected:
            raise MachineAwayError(NO_NATS)

    def _full(self, subject: str) -> str:
        return f"{self._prefix}.{subject}"


def _is_refusal(error: BaseException) -> bool:
    """Says whether NATS was reached, and trying again would not help."""
    if isinstance(error, TRANSIENT_ERRORS):
        return False
    # A proxy, such as Docker's, accepts the connection and closes it if NATS is not there.
    return isinstance(error, ssl.SSLError | errors.Error) and "empty response" not in str(error)


def _explained(error: Exception) -> str:
    if isinstance(error, errors.SecureConnWantedError):
        return "NATS offers no TLS, which this machine's settings ask for. Turn it on there, or check MOORAGE_NATS_URL."
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = error.verify_message.rstrip(".")
        return f"NATS's certificate is not trusted: {problem}. Check MOORAGE_NATS_CA, and the host in MOORAGE_NATS_URL."
    if isinstance(error, ssl.SSLError):
        return f"NATS refused this machine's TLS: {error.reason}. Check MOORAGE_NATS_CERTIFICATE."
    return f"NATS refused this machine: {error}. Check MOORAGE_NATS_URL and MOORAGE_NATS_CREDENTIALS."
