"""Runs git as a child process with a time limit."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from tools.common.text import clip


class GitError(Exception):
    """Git failed. The message is its last line."""


class GitMissingError(GitError):
    def __init__(self) -> None:
        super().__init__("git is not installed on the server")


class GitTimeoutError(GitError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"git took over {seconds:g} seconds")


class GitProcess(subprocess.Popen[bytes]):
    """A running git, which gets no variable of the server's but those given. Leaving its block ends it."""

    def __init__(
        self,
        arguments: Sequence[str],
        *,
        cwd: Path | str,
        environment: Mapping[str, str],
        settings: Mapping[str, str],
        output: IO[bytes] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.warnings = b""
        options = [part for name, value in settings.items() for part in ("-c", f"{name}={value}")]
        super().__init__(
            [find_git(), *options, *arguments],
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            start_new_session=True,  # Ctrl-C in the server's terminal lets it finish.
        )

    def finish(self, seconds: float, input: bytes = b"") -> bytes:
        """Waits for the end, and returns what git printed. Raises GitError."""
        try:
            printed, self.warnings = self.communicate(input, seconds)
        except subprocess.TimeoutExpired:
            raise GitTimeoutError(seconds) from None
        if self.returncode:
            raise GitError(clip(self.warnings.decode(errors="replace").strip().rpartition("\n")[2], 300))
        return printed

    def wait(self, timeout: float | None = None) -> int:
        """Waits without a limit once git has closed its stderr, which it does by exiting. A limit means polling."""
        return super().wait(None if self.stderr and self.stderr.closed else timeout)

    def stop(self) -> None:
        """Ends git and the programs that it started."""
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop()
        super().__exit__(kind, error, traceback)


def find_git() -> str:
    """Finds git. A relative entry of PATH would find one in the workspace, which the agent may have put there."""
    found = shutil.which("git", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
    if found is None:
        raise GitMissingError
    return found


def split_names(output: bytes) -> list[str]:
    """Splits what git prints with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_names(names: Iterable[str]) -> bytes:
    """Joins what git reads with `-z`."""
    return os.fsencode("".join(f"{name}\0" for name in names))
