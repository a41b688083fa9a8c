"""The server's end of the forkserver, which it starts with the first command and closes soon after the last."""

import marshal
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

PYTHON_FLAGS = ("-I", "-S", "-c")
FORKSERVER = (
    *(sys.executable, *PYTHON_FLAGS),
    "import sys; sys.path.append(sys.argv[1]); from tools.shell.forkserver import main; main()",
    str(Path(__file__).parents[2]),
)
NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
IDLE_SECONDS = 60
SEND_SECONDS = 5


class ForkserverClient:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._used = threading.Event()

    def start_supervisor(
        self, streams: Sequence[int], script: bytes, folder: Path, arguments: Mapping[str, object]
    ) -> None:
        """Asks for `supervisor.main` to be run. Once this returns, it runs even if the server dies."""
        with _nameless_file(folder) as file, self._lock:
            file.write(marshal.dumps(arguments) + script)  # type: ignore[arg-type]
            file.seek(0)
            request = [b"."], [*streams, file.fileno()]
            self._used.set()
            with suppress(ConnectionError):  # Somebody has killed the forkserver.
                if self._socket:
                    socket.send_fds(self._socket, *request)
                    return
            socket.send_fds(self._start_forkserver(), *request)

    def _start_forkserver(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(  # Unlike a fork, this does not copy the server.
                FORKSERVER,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in NEEDED_BY_PYTHON if name in os.environ},
                start_new_session=True,
            )
        ours.settimeout(SEND_SECONDS)
        self._socket, self._used = ours, threading.Event()
        threading.Thread(
            target=self._close_when_idle, args=(process, ours, self._used), name="forkserver", daemon=True
        ).start()
        return ours

    def _close_when_idle(self, process: subprocess.Popen[bytes], ours: socket.socket, used: threading.Event) -> None:
        """Closes the socket. The forkserver exits once it has read all requests and its supervisors have ended."""
        while used.wait(IDLE_SECONDS):
            used.clear()
        with self._lock:
            ours.close()
            if self._socket is ours:
                self._socket = None
        process.wait()


def _nameless_file(folder: Path) -> BinaryIO:
    """Opens a file for a request, which may hold secrets. Where the system can, it stays in memory."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with suppress(OSError):
            return open(os.memfd_create("request"), "w+b")
    return tempfile.TemporaryFile(dir=folder)


client = ForkserverClient()
