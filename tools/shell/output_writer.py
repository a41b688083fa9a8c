"""Writes a command's output to its folder. It is part of the supervisor, and imports as little."""

import os
import select
import time

from tools.common.masked_stream import MaskedStream

BELL, OUTPUT = 1, 2

# Output past KEPT_START is cut back to its last KEPT_END whenever the file reaches OUTPUT_LIMIT.
KEPT_START = 32_000_000
KEPT_END = 1_000_000
OUTPUT_LIMIT = 40_000_000
# On a full disk this much waits in memory. Then the command waits on its pipe.
MAX_UNWRITTEN = 1_000_000

NOTIFY_SECONDS = 0.1
RELEASE_SECONDS = 0.3
RETRY_SECONDS = 0.5


class Output:
    """Moves what the command prints from its pipe to the disk with its secrets masked, and notifies the server."""

    def __init__(self, pipe: int, stream: MaskedStream) -> None:
        self.pipe = pipe
        self.stream = stream
        self.read_at = 0.0
        self.is_open = True
        self.has_new_output = False
        self.next_notification = 0.0
        self.size = 0
        self.total = 0
        self.unwritten = b""

    @property
    def takes_more(self) -> bool:
        return self.is_open and len(self.unwritten) < MAX_UNWRITTEN

    @property
    def is_deleted(self) -> bool:
        return os.fstat(OUTPUT).st_nlink == 0

    def copy(self) -> None:
        """Copies what is in the pipe. One read takes all that a pipe can hold."""
        data = os.read(self.pipe, 1 << 20)
        self.is_open, self.read_at = bool(data), time.monotonic()
        self.write(self.stream.feed(data) if data else self.stream.finish())

    def release_if_due(self) -> None:
        """Writes the end of a prompt, which was held back because a secret starts the same way."""
        if self.stream.can_release and time.monotonic() >= self.read_at + RELEASE_SECONDS:
            self.write(self.stream.release())

    def write(self, data: bytes = b"") -> None:
        """Appends to the file. What finds no room stays in `unwritten` for the next call."""
        self.total += len(data)
        self.unwritten += data
        try:
            if self.size + len(self.unwritten) > OUTPUT_LIMIT:
                self.cut()
            while self.unwritten:
                written = os.write(OUTPUT, self.unwritten)
                self.size, self.unwritten, self.has_new_output = self.size + written, self.unwritten[written:], True
        except OSError:
            return

    def flush(self) -> None:
        """Writes all that the command has printed so far. On a full disk it waits for room."""
        for _ in range(2):  # what is still in the pipe, and the pipe's end unless a leftover holds it
            if self.is_open and select.select([self.pipe], [], [], 0)[0]:
                self.copy()
        self.write(self.stream.release())
        while self.unwritten and not self.is_deleted:
            time.sleep(RETRY_SECONDS)
            self.write()

    def sync(self) -> None:
        """Keeps a power cut from leaving a status, or a result that names this file, without the output."""
        try:
            if self.size:
                os.fsync(OUTPUT)
        except OSError:
            return  # The disk may be full.

    def cut(self) -> None:
        """Drops the middle of the file, and leaves a note in its place."""
        end = os.pread(OUTPUT, KEPT_END, self.size - KEPT_END)
        note = f"\n[… {self.total - len(self.unwritten) - KEPT_START - KEPT_END:,} bytes not kept …]\n".encode()
        os.ftruncate(OUTPUT, KEPT_START)
        self.size, self.unwritten = KEPT_START, note + end + self.unwritten
        time.sleep(0.05)  # A flood waits on its pipe instead of taking two cores.

    def notify_if_due(self) -> None:
        if self.has_new_output and time.monotonic() >= self.next_notification:
            self.has_new_output = False
            self.next_notification = time.monotonic() + NOTIFY_SECONDS
            notify()


class ErrorOutput:
    """Moves a program's stderr to a file of its own with its secrets masked, and drops what is past `limit`."""

    def __init__(self, stream: MaskedStream, limit: int) -> None:
        self.file = os.open("errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.pipe, self.program_end = os.pipe()
        self.stream = stream
        self.room = limit
        self.is_open = True

    def copy(self) -> None:
        data = os.read(self.pipe, 1 << 20)
        self.is_open = bool(data)
        if self.room:
            self.write(self.stream.feed(data) if data else self.stream.finish())
        else:
            time.sleep(0.001)  # A flood waits on its pipe instead of taking two cores.

    def flush(self) -> None:
        """Writes all that the program has printed so far."""
        for _ in range(2):  # what is still in the pipe, and the pipe's end unless a leftover holds it
            if self.is_open and select.select([self.pipe], [], [], 0)[0]:
                self.copy()
        self.write(self.stream.release())

    def write(self, data: bytes) -> None:
        try:
            self.room -= os.write(self.file, data[: self.room])
        except OSError:
            return  # The disk may be full.


def notify() -> None:
    """Wakes the servers that follow the command."""
    try:
        os.write(BELL, b".")
    except OSError:
        return  # Nobody has listened for a long time, or the command has ended.


def write_error(output: int, text: str) -> None:
    try:
        os.write(output, f"{text}\n".encode(errors="replace"))
    except OSError:
        return  # The disk may be full.
