"""A command that belongs to its session, not to the server process.

`supervisor.py` runs it. The two sides share nothing but a folder, so the server never signals a process id:

    claim     made by the one supervisor that runs the command; holds the identity of the boot
    output    stdout and stderr, with the secrets masked
    errors    stderr, masked too, if it was asked for apart from stdout
    status    why the command ended, its exit code and its duration
    bell      a FIFO: the supervisor writes to it when there is new output, and closes it when the command has ended
    control   a FIFO: a byte asks for a stop; the supervisor holds it for as long as anything of the command runs
    stopped   a stop that must also reach a supervisor that has yet to start
"""

import asyncio
import errno
import math
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, cast

from tools.common import durable
from tools.common.masking import NO_SECRETS, Masker
from tools.common.text import valid
from tools.errors import ToolError
from tools.shell import supervisor
from tools.shell.forkserver_client import client
from tools.shell.output import OutputFollower, excerpt, plain, unread_range

Reason = Literal["exited", "timeout", "stopped", "rebooted", "lost"]

# The script arrives on a descriptor: an argument is limited to 128 KB, and `pkill -f` would match the shell itself.
SHELL = (
    "bash",
    "--norc",  # Under sshd, even `bash -c` would read ~/.bashrc.
    "-c",
    f"IFS= read -rd '' -u {supervisor.SCRIPT} BASH_EXECUTION_STRING; "
    f'exec {supervisor.SCRIPT}<&-; eval "$BASH_EXECUTION_STRING"',
)
SHUTDOWN_CODES = frozenset(128 + number for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGKILL))
STOP_SECONDS = 5.0
# Of several followers, only one gets each notification.
POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Exit:
    """How a command ended."""

    reason: Reason
    code: int | None
    seconds: float | None

    @property
    def failed(self) -> bool:
        return self.code != 0 or self.reason != "exited"

    @property
    def outcome(self) -> str:
        """The outcome in a few words, such as `exit 0`."""
        return {
            "exited": f"exit {self.code}",
            "timeout": "timed out",
            "stopped": "stopped",
            "rebooted": "ended by a reboot",
            "lost": "lost, outcome unknown",
        }[self.reason]


class Process:
    """A handle on the folder that records one command. Any number of handles, in any server, can share it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def prepare(self) -> None:
        """Makes the folder, before the log says that the command starts. If it is missing later, it was lost."""
        with suppress(OSError):  # On a full disk the command then never starts.
            await asyncio.to_thread(durable.make_folders, self.folder)

    async def is_due(self) -> bool:
        """Returns whether the command has been prepared, and has yet to start."""
        return await asyncio.to_thread(lambda: self.folder.is_dir() and not (self.folder / "claim").exists())

    async def start(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float | None,
        wrapper: Sequence[str] = (),
        masker: Masker = NO_SECRETS,
    ) -> None:
        """Starts the command, unless this folder has started one before. Raises ToolError if it cannot.

        `wrapper`, such as a sandbox, goes before the shell. The supervisor stays outside it, and masks the output.
        """
        await self.run([*wrapper, *SHELL], cwd=cwd, env=env, timeout=timeout, script=command, masker=masker)

    async def run(
        self,
        program: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float | None = None,
        script: str = "",
        masker: Masker = NO_SECRETS,
        error_limit: int = 0,
    ) -> None:
        """Starts a program as `start` does, with no shell between.

        With an `error_limit`, that many bytes of stderr go to `errors`, and none to `output`.
        """
        try:
            await asyncio.to_thread(self._spawn, program, script, cwd, env, timeout, masker, error_limit)
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            raise ToolError(f"The command could not start: {error.strerror or error}{where}.") from error

    async def wait(self, on_output: Callable[[str], None]) -> Exit:
        """Follows the output until the command ends. Cancelling this leaves the command running."""
        follower = OutputFollower(self.folder / "output")

        def read(is_over: bool) -> tuple[str, Exit | None]:
            return follower.read(final=is_over), self._read_exit() if is_over else None

        with ChangeSignal(self.folder / "bell") as bell:
            while True:
                text, ended = await asyncio.to_thread(read, bell.is_closed())
                if text:
                    on_output(text)
                if ended:
                    return ended
                await bell.wait(POLL_SECONDS)

    async def stop(self) -> None:
        """Ends the command and all that it started. Does nothing if none of that runs."""
        await asyncio.to_thread(self._forbid_start)
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                while await asyncio.to_thread(self._send_to_supervisor, b"."):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)

    async def output(self, limit: int) -> str:
        """Returns the output so far, or its start and its end with the path of the whole, within `limit` bytes."""
        return plain(await self.raw_output(limit))

    async def raw_output(self, limit: int) -> str:
        """Returns what `output` does, with its terminal escapes."""
        return await asyncio.to_thread(excerpt, self.folder / "output", limit)

    async def output_since(self, offset: int, limit: int) -> tuple[str, int]:
        """Returns the raw output after an offset within `limit` bytes, and the offset at which to go on."""

        def read() -> tuple[str, int]:
            start, stop = unread_range(self.folder / "output", offset)
            return excerpt(self.folder / "output", limit, start, stop), stop

        return await asyncio.to_thread(read)

    async def has_started(self) -> bool:
        return await asyncio.to_thread((self.folder / "claim").exists)

    async def ended_at(self) -> float | None:
        """Returns a time by which the command and all that it started had ended. None if that is not known."""

        def read() -> float | None:
            if self._send_to_supervisor(b""):
                return None
            with suppress(FileNotFoundError):
                return (self.folder / "status").stat().st_mtime
            import psutil

            return psutil.boot_time() if self._read("claim") not in (None, boot_identity()) else None

        return await asyncio.to_thread(read)

    async def is_alive(self) -> bool:
        """Returns whether the command, or anything that it left behind, still runs."""
        return await asyncio.to_thread(self.is_supervised)

    def is_supervised(self) -> bool:
        """Does what `is_alive` does, for code that already runs in a thread."""
        return self._send_to_supervisor(b"")

    def _spawn(
        self,
        program: Sequence[str],
        command: str,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float | None,
        masker: Masker,
        error_limit: int,
    ) -> None:
        if (self.folder / "claim").exists():
            return
        _check_enterable(cwd)
        durable.make_folders(self.folder)
        with ExitStack() as stack:

            def hold(name: str, flags: int) -> int:
                descriptor = os.open(self.folder / name, os.O_RDWR | flags, 0o600)
                stack.callback(os.close, descriptor)
                return descriptor

            for name in ("control", "bell"):
                with suppress(FileExistsError):
                    os.mkfifo(self.folder / name, 0o600)
            # The FIFOs are held from here on, by the request and then by its supervisor, so that never looks dead.
            streams = (
                hold("control", os.O_NONBLOCK),
                hold("bell", os.O_NONBLOCK),
                hold("output", os.O_CREAT | os.O_APPEND),
            )
            arguments = {
                "folder": os.fsencode(self.folder.absolute()),
                "boot": boot_identity(),
                "timeout": timeout or math.inf,
                "program": [os.fsencode(word) for word in program],
                "cwd": os.fsencode(cwd),
                "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
                "masks": masker.replacements,
                "error_limit": error_limit,
            }
            client.start_supervisor(streams, valid(command).encode(), self.folder, arguments)

    def _forbid_start(self) -> None:
        if not (self.folder / "claim").exists():
            with suppress(OSError):  # On a full disk a start fails too.
                durable.make_folders(self.folder)
                (self.folder / "stopped").touch()
                durable.sync_folder(self.folder)

    def _send_to_supervisor(self, message: bytes) -> bool:
        """Writes to `control`, and returns whether a supervisor holds it: a FIFO with no reader doesn't open."""
        try:
            control = os.open(self.folder / "control", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(control, message)
        os.close(control)
        return True

    def _read_exit(self) -> Exit:
        """Works out how the command ended, given that no supervisor is running it."""
        boot, status = self._read("claim"), self._read("status")
        if boot is None:
            return Exit("stopped" if (self.folder / "stopped").exists() else "lost", None, None)
        has_rebooted = boot != boot_identity()
        if not status:
            return Exit("rebooted" if has_rebooted else "lost", None, None)
        reason, code, seconds = status.split()
        ended = Exit(cast(Reason, reason), None if code == "-" else int(code), float(seconds))
        # An orderly shutdown signals the command first, and leaves the supervisor time to record that.
        return Exit("rebooted", None, ended.seconds) if has_rebooted and ended.code in SHUTDOWN_CODES else ended

    def _read(self, name: str) -> str | None:
        try:
            return (self.folder / name).read_text().strip("\0")  # A power cut can leave a file of zeros.
        except FileNotFoundError:
            return None


class ChangeSignal:
    """The listening end of a folder's `bell`."""

    def __init__(self, path: Path) -> None:
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            self._descriptor = os.open(os.devnull, os.O_RDONLY)

    def __enter__(self) -> "ChangeSignal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def is_closed(self) -> bool:
        """Reads the notifications so far, and returns whether no more can come."""
        try:
            while os.read(self._descriptor, 65536):
                pass
        except BlockingIOError:
            return False
        return True

    async def wait(self, timeout: float) -> None:
        """Waits for a notification, or until the time is over."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._descriptor, readable.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await readable.wait()
        finally:
            loop.remove_reader(self._descriptor)


def _check_enterable(folder: Path) -> None:
    try:
        os.stat(os.path.join(folder, "."))
    except OSError as error:
        error.filename = folder
        raise


@cache
def boot_identity() -> str:
    """Returns a text that changes with each boot of the machine."""
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
