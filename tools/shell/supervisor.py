"""Runs one command and records it in a folder, whether or not a server is there to watch.

The forkserver calls `main` in a fork, with the folder's `control` FIFO as stdin, its `bell` FIFO as stdout and its
`output` as stderr. `process.py` describes the folder.

There is one supervisor for each running command, so it has to be small. It imports nothing that loads `enum` or `re`,
as `signal`, `socket`, `pickle` and `tools.common.durable` do: with those, each takes 1.6 MB instead of 1.
"""

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import fcntl
import os
import select
import sys
import time

from tools.common.masked_stream import MaskedStream
from tools.shell.output_writer import (
    BELL,
    OUTPUT,
    RELEASE_SECONDS,
    RETRY_SECONDS,
    ErrorOutput,
    Output,
    notify,
    write_error,
)

CONTROL = 0
SCRIPT = 3
SET_NAME, SET_CHILD_SUBREAPER = 15, 36

TERM_SECONDS = 0.4
KILL_SECONDS = 2.0

_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Supervisor:
    """Starts a program, and follows it and all that it starts."""

    def __init__(
        self,
        script: int,
        program: list[bytes],
        env: dict[bytes, bytes],
        stream: MaskedStream,
        errors: ErrorOutput | None,
    ) -> None:
        self.wakeup = watch_signals()
        self.code: int | None = None
        self.stop_requested = False
        self.output = Output(stream)
        self.writers = [self.output, errors] if errors else [self.output]
        os.set_inheritable(script, False)
        if b"PATH" in env:
            os.putenv(b"PATH", env[b"PATH"])  # A program is sought along the caller's.
        self.shell = os.posix_spawnp(
            program[0],
            program,
            env,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, self.output.program_end, 1),
                (os.POSIX_SPAWN_DUP2, (errors or self.output).program_end, 2),
                (os.POSIX_SPAWN_DUP2, os.dup(script), SCRIPT),
            ],
            setpgroup=0,  # so that `kill 0` spares the supervisor
            setsigmask=(),
            setsigdef=(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ),
        )
        for writer in self.writers:
            os.close(writer.program_end)

    def poll(self, seconds: float) -> None:
        """Waits at most this long for something to happen, and deals with it."""
        pipes = {writer.pipe: writer for writer in self.writers if writer.takes_more}
        if any(writer.unwritten for writer in self.writers):
            seconds = min(seconds, RETRY_SECONDS)
        if self.output.has_new_output:
            seconds = min(seconds, self.output.next_notification - time.monotonic())
        if self.output.stream.can_release:
            seconds = min(seconds, self.output.read_at + RELEASE_SECONDS - time.monotonic())
        for ready in select.select([CONTROL, self.wakeup, *pipes], [], [], max(0, seconds))[0]:
            if ready in pipes:
                pipes[ready].copy()
            else:
                os.read(ready, 4096)
                self.stop_requested |= ready == CONTROL
        # Once the folder is deleted, nobody could ask for a stop any more.
        self.stop_requested |= self.output.is_deleted
        for writer in self.writers:
            writer.write()
        self.output.release_if_due()
        self.output.notify_if_due()
        self.reap()

    def reap(self) -> bool:
        """Collects the children that have ended, and tells whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.shell and self.code is None:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def run(self, timeout: float) -> str:
        """Returns why the command ended, once all its output is on disk."""
        deadline = time.monotonic() + timeout
        while self.code is None and not self.stop_requested and time.monotonic() < deadline:
            self.poll(min(5, deadline - time.monotonic()))
        reason = "exited" if self.code is not None else "stopped" if self.stop_requested else "timeout"
        if reason != "exited":
            self.end_tree()
        for writer in self.writers:
            writer.flush()
            writer.sync()
        return reason

    def has_leftovers(self) -> bool:
        # Only on Linux do orphans become the supervisor's children.
        return self.reap() or any(writer.is_open for writer in self.writers) or send_signal(-self.shell, 0)

    def follow_leftovers(self) -> None:
        """Keeps what the command left behind supplied with a stdout, and within reach of a stop."""
        while self.has_leftovers() and not self.stop_requested:
            self.poll(5)
        if self.stop_requested:
            self.end_tree()
        self.output.flush()

    def end_tree(self) -> None:
        """Asks all of the command's processes to end, and then kills those that are left."""
        began = time.monotonic()
        for pid in process_tree():
            send_signal(pid, signal.SIGTERM)
            send_signal(pid, signal.SIGCONT)
        while self.has_leftovers() and time.monotonic() < began + TERM_SECONDS:
            self.poll(0.02)
        while (survivors := process_tree()) and time.monotonic() < began + KILL_SECONDS:
            for pid in survivors:
                send_signal(pid, signal.SIGKILL)
            self.poll(0.02)


def process_tree() -> list[int]:
    """Lists this process's descendants and the rest of its session. Parents come first, or a shell would go on."""
    supervisor, parents = os.getpid(), process_parents()
    children: dict[int, list[int]] = {}
    for pid, parent in parents.items():
        is_orphan = parent <= 1 and pid != supervisor and session_of(pid) == supervisor
        children.setdefault(supervisor if is_orphan else parent, []).append(pid)
    found = [supervisor]
    for pid in found:
        found += children.pop(pid, [])
    return [pid for pid in found[1:] if session_of(pid) is not None]


def process_parents() -> dict[int, int]:
    if sys.platform != "linux":
        with os.popen("/bin/ps -A -o pid= -o ppid=") as table:
            return {int(pid): int(parent) for pid, parent in map(str.split, table)}
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                parents[int(pid)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue  # It has just ended.
    return parents


def session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def send_signal(pid: int, number: int) -> bool:
    """Sends a signal, and returns whether it reached a process."""
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def watch_signals() -> int:
    """Returns a descriptor that turns readable when a child ends, and catches the signals meant for the command."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def set_process_name() -> None:
    """Gives the process a name that `pkill python` misses."""
    if _prctl:
        _prctl(SET_NAME, b"moorage-command", 0, 0, 0)


def adopt_orphans() -> None:
    """Makes the supervisor the parent of whatever the command detaches."""
    if _prctl:
        _prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def claim(folder: int, boot: str) -> bool:
    """Takes the folder, unless another supervisor has. Only one ever gets it, even if the power fails next."""
    try:
        with open("claim", "xb") as file:
            file.write(boot.encode())
    except FileExistsError:
        return False
    os.fsync(folder)
    if sys.platform == "darwin":  # There, fsync stops at the disk's own cache.
        try:
            fcntl.fcntl(folder, fcntl.F_FULLFSYNC)
        except OSError:
            return True  # Network disks have only fsync.
    return True


def write_status(reason: str, code: int | None, seconds: float) -> None:
    """Records how the command ended, whole or not at all. On a full disk it waits for room."""
    while os.path.exists("claim"):
        try:
            with open("status.new", "wb") as file:
                file.write(f"{reason} {'-' if code is None else code} {seconds:.3f}\n".encode())
            os.replace("status.new", "status")
            return
        except OSError:
            time.sleep(RETRY_SECONDS)


def main(
    script: int,
    folder: bytes,
    boot: str,
    timeout: float,
    program: list[bytes],
    cwd: bytes,
    env: dict[bytes, bytes],
    masks: list[tuple[bytes, bytes]],
    error_limit: int = 0,
) -> None:
    """Runs a program to its end, and stays for as long as anything that it started runs.

    It works from within the folder. So the folder may be moved, and `leftovers` can tell whose supervisor this is.
    """
    os.fchdir(folder_fd := os.open(folder, os.O_RDONLY))
    if not claim(folder_fd, boot):
        return
    if os.path.exists("stopped"):
        write_status("stopped", None, 0)
        return
    adopt_orphans()
    began = time.monotonic()
    try:
        errors = ErrorOutput(MaskedStream(masks), error_limit) if error_limit else None
        os.chdir(cwd)
        supervisor = Supervisor(script, program, env, MaskedStream(masks), errors)
    except (OSError, ValueError) as error:
        write_error(OUTPUT, f"Cannot run {program[0].decode(errors='replace')}: {getattr(error, 'strerror', error)}")
        os.fchdir(folder_fd)
        write_status("exited", 127, 0)
        return
    os.fchdir(folder_fd)
    reason = supervisor.run(timeout)
    write_status(reason, supervisor.code if reason == "exited" else None, time.monotonic() - began)
    has_leftovers = reason == "exited" and supervisor.has_leftovers()
    if not has_leftovers:
        os.close(CONTROL)
    notify()  # macOS doesn't wake a FIFO's reader for a close alone
    os.dup2(os.open("/dev/null", os.O_WRONLY), BELL)
    if has_leftovers:
        supervisor.follow_leftovers()
