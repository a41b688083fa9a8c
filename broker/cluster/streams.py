"""Gives two machines an ordered stream of messages of any size, at the pace of whoever reads.

NATS may lose a frame, and nothing is sent twice. So a stream ends at the first gap, and its user starts again.
"""

import asyncio
import logging
import os
import struct
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from enum import IntEnum
from typing import Any

from broker.cluster.cluster import Cluster
from broker.errors import MachineAwayError, RequestError
from tools.common.background import BackgroundTasks
from tools.common.text import KIB

log = logging.getLogger(__name__)

PIECE_BYTES = 64 * KIB
WINDOW_BYTES = 512 * KIB
"""How far a sender may be ahead of the reader."""
FRAME_COST = 64
"""Counted for each piece, so that the window also limits how many small ones wait."""
MAX_STREAMS = 4000
OPEN_SECONDS = 5
TICK_SECONDS = 4
SILENT_TICKS = 5
STOP_SECONDS = 2
OPEN = "streams.open"

HEADER = struct.Struct(">8s8sBQQ")
"""The sending process, the stream, the kind of frame, its number, and how much its sender has read."""


class Kind(IntEnum):
    PIECE = 0
    LAST_PIECE = 1
    STATUS = 2
    END = 3


class StreamEndedError(ConnectionResetError):
    """The other side has closed the stream, or cannot be reached."""


class Stream:
    def __init__(self, machine: str, post: Callable[[Kind, int, int, bytes], None], forget: Callable[[], None]) -> None:
        self.machine = machine
        self._post, self._forget = post, forget
        self._frames_sent = self._frames_received = 0
        self._sent = self._read_there = self._read = self._reported = 0
        self._pieces: deque[tuple[Kind, bytes]] = deque()
        self._begun: list[bytes] = []
        self._has_pieces, self._has_room = asyncio.Event(), asyncio.Event()
        self._sending = asyncio.Lock()
        self._silent_ticks = self._frames_at_tick = 0
        self._has_ended = False

    async def send(self, message: bytes) -> None:
        """Sends a message, and waits while the reader is behind. Raises StreamEndedError."""
        async with self._sending:
            await self._wait_for_room()
            try:
                for start in range(0, len(message) or 1, PIECE_BYTES):
                    await self._wait_for_room()
                    piece = message[start : start + PIECE_BYTES]
                    self._sent += len(piece) + FRAME_COST
                    self._send_frame(Kind.PIECE if start + PIECE_BYTES < len(message) else Kind.LAST_PIECE, piece)
            except asyncio.CancelledError:
                self.close()  # Nothing can follow half a message.
                raise

    async def receive(self) -> bytes:
        """Returns the next message, also if the stream has ended since it came. Raises StreamEndedError."""
        while True:
            while not self._pieces:
                await self._wait(self._has_pieces)
            kind, piece = self._pieces.popleft()
            self._begun.append(piece)
            self._read += len(piece) + FRAME_COST
            if self._read - self._reported >= WINDOW_BYTES // 4:
                self._send_frame(Kind.STATUS)
            if kind == Kind.LAST_PIECE:
                message, self._begun = b"".join(self._begun), []
                return message

    def close(self) -> None:
        """Ends the stream. The other side can still read what was sent."""
        self._send_frame(Kind.END)
        self._end()

    def take_frame(self, kind: Kind, number: int, read: int, piece: bytes) -> None:
        self._frames_received += 1
        if kind == Kind.END:
            self._end()
        elif number != self._frames_received:
            log.info("A message from %s was lost, so its stream ends.", self.machine)
            self.close()
        else:
            self._silent_ticks, self._read_there = 0, read
            self._has_room.set()
            if kind != Kind.STATUS:
                self._pieces.append((kind, piece))
                self._has_pieces.set()

    def tick(self) -> None:
        """Shows that this side is there, and gives up on a silent one. Ticks stand still while this process does."""
        self._silent_ticks += 1
        if self._silent_ticks > SILENT_TICKS:
            self.close()
        elif self._frames_sent == self._frames_at_tick:
            self._send_frame(Kind.STATUS)  # Its number also tells if the frame before it was lost.
        self._frames_at_tick = self._frames_sent

    async def _wait_for_room(self) -> None:
        while self._has_ended or self._sent - self._read_there >= WINDOW_BYTES:
            await self._wait(self._has_room)

    async def _wait(self, event: asyncio.Event) -> None:
        if self._has_ended:
            raise StreamEndedError
        event.clear()
        await event.wait()

    def _send_frame(self, kind: Kind, piece: bytes = b"") -> None:
        if not self._has_ended:
            self._frames_sent += 1
            self._reported = self._read
            self._post(kind, self._frames_sent, self._read, piece)

    def _end(self) -> None:
        self._has_ended = True
        self._has_pieces.set()
        self._has_room.set()
        self._forget()


StreamHandler = Callable[[Stream], Awaitable[None]]
"""Serves a stream, and must do nothing before its first message: the opener may have given up waiting."""


class Streams:
    """Holds this machine's streams. All their frames come on one subject, which is new at each start."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._process = os.urandom(8)
        self._handlers: dict[str, StreamHandler] = {}
        self._streams: dict[bytes, Stream] = {}
        self._epochs: dict[bytes, int] = {}
        """By stream, the start of the other machine that it leads to."""
        self._outbox: asyncio.Queue[tuple[bytes, bytes]] = asyncio.Queue()  # The streams' windows limit it.
        self._serving, self._loops = BackgroundTasks(), BackgroundTasks()
        self._is_stopping = False

    def handle(self, topic: str, handler: StreamHandler) -> None:
        self._handlers[topic] = handler

    async def start(self) -> None:
        await self._cluster.bus.subscribe(_subject(self._process), self._take_frame)
        self._cluster.handle(OPEN, self._accept)
        self._cluster.on_change.append(self._close_unreachable)
        self._loops.start(self._publish())
        self._loops.start(self._tick())

    async def close(self) -> None:
        """Ends all streams, and gives their handlers a moment to finish."""
        self._is_stopping = True
        for stream in list(self._streams.values()):
            stream.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                await self._serving.done()
                await self._outbox.join()
        await self._serving.cancel()
        await self._loops.cancel()

    async def open(self, machine: str, topic: str) -> Stream:
        """Opens a stream to a machine's handler. Raises NotFoundError, or MachineAwayError if nothing was done."""
        await self._cluster.find(machine)
        self._require_room()
        id = os.urandom(8)
        request = {"topic": topic, "stream": id.hex(), **self._introduction()}
        try:
            return self._add(id, await self._cluster.call(machine, OPEN, request, seconds=OPEN_SECONDS))
        except RequestError as error:
            raise MachineAwayError(error.message) from None

    async def _accept(self, request: dict[str, Any]) -> dict[str, Any]:
        self._require_room()
        if (handler := self._handlers.get(request["topic"])) is None:
            raise MachineAwayError(f"The Moorage on {self._cluster.name} is too old for that. Upgrade it.")
        self._serving.start(_serve(handler, self._add(bytes.fromhex(request["stream"]), request)))
        return self._introduction()

    def _require_room(self) -> None:
        if self._is_stopping:
            raise MachineAwayError(f"The machine {self._cluster.name} is stopping.")
        if len(self._streams) >= MAX_STREAMS:
            raise MachineAwayError(f"The machine {self._cluster.name} has too many connections to others.")

    def _introduction(self) -> dict[str, Any]:
        name = self._cluster.name
        return {"machine": name, "epoch": self._cluster.machines[name].epoch, "process": self._process.hex()}

    def _add(self, id: bytes, other: dict[str, Any]) -> Stream:
        process = bytes.fromhex(other["process"])

        def post(kind: Kind, number: int, read: int, piece: bytes) -> None:
            self._outbox.put_nowait((process, HEADER.pack(self._process, id, kind, number, read) + piece))

        def forget() -> None:
            self._streams.pop(id, None)
            self._epochs.pop(id, None)

        self._streams[id], self._epochs[id] = Stream(other["machine"], post, forget), other["epoch"]
        return self._streams[id]

    def _take_frame(self, frame: bytes) -> None:
        process, id, kind, number, read = HEADER.unpack_from(frame)
        if stream := self._streams.get(id):
            stream.take_frame(Kind(kind), number, read, frame[HEADER.size :])
        elif kind != Kind.END:
            self._outbox.put_nowait((process, HEADER.pack(self._process, id, Kind.END, 0, 0)))

    def _close_unreachable(self) -> None:
        for id, stream in list(self._streams.items()):
            known, epoch = self._cluster.machines.get(stream.machine), self._epochs[id]
            if known is None or known.epoch < epoch:  # It has only just started, and is not listed yet.
                is_gone = not self._cluster.bus.is_connected
            else:
                is_gone = known.epoch > epoch or not self._cluster.is_reachable(stream.machine)
            if is_gone:
                stream.close()

    async def _publish(self) -> None:
        while not self._is_cancelled():
            process, frame = await self._outbox.get()
            with suppress(MachineAwayError):  # The other side notices the gap, or the silence.
                await self._cluster.bus.publish(_subject(process), frame)
            self._outbox.task_done()

    @staticmethod
    def _is_cancelled() -> bool:
        """Says whether the task was cancelled. NATS's client swallows that while it waits for its socket."""
        task = asyncio.current_task()
        return bool(task and task.cancelling())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for stream in list(self._streams.values()):
                stream.tick()


async def _serve(handler: StreamHandler, stream: Stream) -> None:
    try:
        with closing(stream), suppress(StreamEndedError):
            await handler(stream)
    except Exception:
        log.exception("A request from the machine %s failed", stream.machine)


def _subject(process: bytes) -> str:
    return f"streams.{process.hex()}"
