"""Runs git or `gh` to its end, without a terminal. Everything here blocks."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

from tools.common.git import GitError, GitTimeoutError
from tools.common.text import KB, MB, human_size, valid

SECONDS = 120
GRACE_SECONDS = 2
OUTPUT_BYTES = 32 * MB
MESSAGE_BYTES = 4 * KB
CONFIG_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_COUNT")
KEPT_PREFIXES = ("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_SSH", "GIT_SSL_")


@dataclass(frozen=True)
class FinishedProgram:
    """How a program ended."""

    status: int
    output: bytes
    messages: str
    """The end of its standard error."""

    def check(self) -> bytes:
        """Returns the output. Raises GitError, with git's own words, if it failed."""
        if self.status == 0:
            return self.output
        lines = [line for line in self.messages.splitlines() if line.strip() and not line.startswith("hint:")]
        reason = "\n".join(line.removeprefix("fatal: ").removeprefix("error: ") for line in lines)
        raise GitError(reason or f"It ended with status {self.status}.")


@dataclass(frozen=True)
class Git:
    """A way to run git in one folder."""

    command: Sequence[str]
    """The words before the subcommand."""
    folder: Path
    environment: Mapping[str, str]

    def with_variables(self, **variables: str) -> "Git":
        return replace(self, environment={**self.environment, **variables})

    def attempt(self, *arguments: str, input: bytes = b"", seconds: float = SECONDS) -> FinishedProgram:
        """Runs a command that may fail. Raises GitError only if it cannot start or does not end."""
        return run([*self.command, *arguments], self.folder, self.environment, input=input, seconds=seconds)

    def run(self, *arguments: str, input: bytes = b"", seconds: float = SECONDS) -> bytes:
        """Returns what a command printed. Raises GitError."""
        return self.attempt(*arguments, input=input, seconds=seconds).check()

    def text(self, *arguments: str, input: bytes = b"") -> str:
        """Returns what a command printed, without the final line break. Raises GitError."""
        return os.fsdecode(self.run(*arguments, input=input)).removesuffix("\n")

    def find(self, *arguments: str) -> str | None:
        """Returns the answer to a query such as `rev-parse --verify` or `config`, or None if there is none."""
        ended = self.attempt(*arguments)
        return os.fsdecode(ended.output).removesuffix("\n") if ended.status == 0 else None

    def commit_of(self, name: str) -> str | None:
        """Returns the id of the commit that a name such as `refs/heads/main` leads to, if it exists."""
        return self.find("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")


def run(
    line: Sequence[str], folder: Path, environment: Mapping[str, str], *, input: bytes = b"", seconds: float = SECONDS
) -> FinishedProgram:
    """Runs a program. It has files for pipes and a session of its own, so it finishes even if the server is killed."""
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(input)
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                line, cwd=folder, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise GitError(f"{error.filename or line[0]}: {error.strerror}") from None
        if not _ends_within(process, seconds):
            for how in (signal.SIGTERM, signal.SIGKILL):  # The first lets git remove its lock files.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, how)
                _ends_within(process, GRACE_SECONDS)
            raise GitTimeoutError(seconds)
        if stdout.seek(0, os.SEEK_END) > OUTPUT_BYTES:
            raise GitError(f"git printed over {human_size(OUTPUT_BYTES)}")
        stdout.seek(0)
        stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - MESSAGE_BYTES))
        messages = valid(stderr.read(MESSAGE_BYTES).decode(errors="replace"))
        return FinishedProgram(process.returncode, stdout.read(OUTPUT_BYTES), messages)


def git_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables without any that would lead git to another repository, or make it wait for an answer."""
    kept = {
        name: value
        for name, value in variables.items()
        if not name.startswith("GIT_") or name in CONFIG_VARIABLES or name.startswith(KEPT_PREFIXES)
    }
    return kept | {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GIT_EDITOR": "false", "LANGUAGE": "en"}


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None
