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


class PipeWriter:
    """Moves what a program prints from a new pipe to a file, with its secrets masked."""

    def __init__(self, file: int, stream: MaskedStream) -> None:
        self.file = file
        self.stream = stream
        self.pipe, self.program_end = os.pipe()
        self.read_at = 0.0
        self.is_open = True
        self.size = 0
        self.total = 0
        self.unwritten = b""

    @property
    def takes_more(self) -> bool:
        return self.is_open and len(self.unwritten) < MAX_UNWRITTEN

    @property
    def is_deleted(self) -> bool:
        return os.fstat(self.file).st_nlink == 0

    def copy(self) -> None:
        """Copies what is in the pipe. One read takes all that a pipe can hold."""
        data = os.read(self.pipe, 1 << 20)
        self.is_open, self.read_at = bool(data), time.monotonic()
        self.write(self.stream.feed(data) if data else self.stream.finish())

    def write(self, data: bytes = b"") -> None:
        """Appends to the file. What finds no room stays in `unwritten` for the next call."""
        self.total += len(data)
        self.unwritten += data
        try:
            self.keep_to_limit()
            while self.unwritten:
                written = os.write(self.file, self.unwritten)
                self.size, self.unwritten = self.size + written, self.unwritten[written:]
        except OSError:
            return

    def keep_to_limit(self) -> None:
        """Drops as much of the file or of `unwritten` as is needed for both to fit."""
        raise NotImplementedError

    def flush(self) -> None:
        """Writes all that the program has printed so far. On a full disk it waits for room."""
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
                os.fsync(self.file)
        except OSError:
            return  # The disk may be full.


class Output(PipeWriter):
    """A command's output, which keeps its start and its end. The server follows it, and is notified of more."""

    def __init__(self, stream: MaskedStream) -> None:
        super().__init__(OUTPUT, stream)
        self.notified_of = 0
        self.next_notification = 0.0

    @property
    def written(self) -> int:
        return self.total - len(self.unwritten)

    @property
    def has_new_output(self) -> bool:
        return self.written != self.notified_of

    def keep_to_limit(self) -> None:
        if self.size + len(self.unwritten) <= OUTPUT_LIMIT:
            return
        end = os.pread(self.file, KEPT_END, self.size - KEPT_END)
        note = f"\n[… {self.written - KEPT_START - KEPT_END:,} bytes not kept …]\n".encode()
        os.ftruncate(self.file, KEPT_START)
        self.size, self.unwritten = KEPT_START, note + end + self.unwritten
        time.sleep(0.05)  # A flood waits on its pipe instead of taking two cores.

    def release_if_due(self) -> None:
        """Writes the end of a prompt, which was held back because a secret starts the same way."""
        if self.stream.can_release and time.monotonic() >= self.read_at + RELEASE_SECONDS:
            self.write(self.stream.release())

    def notify_if_due(self) -> None:
        if self.has_new_output and time.monotonic() >= self.next_notification:
            self.notified_of = self.written
            self.next_notification = time.monotonic() + NOTIFY_SECONDS
            notify()


class ErrorOutput(PipeWriter):
    """A program's stderr in a file of its own, which keeps its first `limit` bytes."""

    def __init__(self, stream: MaskedStream, limit: int) -> None:
        super().__init__(os.open("errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), stream)
        self.limit = limit

    def keep_to_limit(self) -> None:
        if len(self.unwritten) > (room := self.limit - self.size):
            self.unwritten = self.unwritten[:room]
            time.sleep(0.001)  # A flood waits on its pipe instead of taking two cores.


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
