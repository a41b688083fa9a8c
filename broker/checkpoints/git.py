"""Runs git on a repository of Moorage's own, so that nothing outside that repository has a say. It blocks.

Git runs outside any sandbox, on a folder that the agent controls. So it gets no configuration but this, attributes
that outrank the workspace's, and never a command that writes to the workspace or enters a nested repository.
"""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from broker.errors import Conflict

SECONDS = 120
ATTRIBUTES = "* -text !eol !crlf !filter !ident !working-tree-encoding !diff\n"
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.excludesFile": os.devnull,
    "core.fsmonitor": "false",
    "core.protectNTFS": "false",  # Or a name such as `git~1` would be left out in silence.
    "core.compression": "1",
    "core.fsync": "objects",
    "core.fsyncMethod": "batch",
    "index.skipHash": "false",  # The cache knows an index by its checksum.
    "splitIndex.sharedIndexExpire": "now",
}
MISSING = "Checkpoints are off: git is not installed on the server."


class NoCheckpoint(Conflict):
    """The message says why a checkpoint cannot be made or used."""

    def __init__(self, message: str) -> None:
        super().__init__("no_checkpoint", message)


class GitFailed(NoCheckpoint):
    pass


class TooSlow(NoCheckpoint):
    pass


@dataclass(frozen=True)
class Git:
    path: Path
    work_tree: str | None = None
    index: Path | None = None

    def create(self) -> None:
        attributes = self.path / "info" / "attributes"
        if not attributes.exists():  # It comes last, so it says that all the rest is there.
            attributes.parent.mkdir(parents=True, exist_ok=True)
            self.run("init", "--bare", "--quiet", "--template=")
            write_whole(attributes, ATTRIBUTES)

    def run(
        self,
        *arguments: str,
        input: bytes = b"",
        output: IO[bytes] | None = None,
        settings: dict[str, str] | None = None,
        seconds: float = SECONDS,
        on_warnings: Callable[[bytes], None] | None = None,
    ) -> bytes:
        with self._start(arguments, settings or {}, output) as process:
            try:
                printed, errors = process.communicate(input, seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                raise TooSlow(f"Checkpoints are off: reading the workspace took over {seconds:g} seconds.") from None
        if process.returncode:
            reason = errors.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise GitFailed(f"A checkpoint could not be made or read. Git says: {reason}")
        if on_warnings:
            on_warnings(errors)
        return printed

    def blob(self, id: str) -> bytes:
        with self.blobs() as read:
            return read(id)

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes]]:
        """Reads any number of files' contents, by their ids, through one process."""
        with self._start(("cat-file", "--batch"), {}, None) as process:

            def read(id: str) -> bytes:
                assert process.stdin
                assert process.stdout
                with suppress(BrokenPipeError):  # Git ends at once if there is no repository yet.
                    os.write(process.stdin.fileno(), f"{id}\n".encode())
                match process.stdout.readline().split():
                    case [_, b"blob", size] if len(content := process.stdout.read(int(size) + 1)) > int(size):
                        return content[:-1]
                raise GitFailed("That file is in no checkpoint of this session.")

            yield read

    def _start(
        self, arguments: tuple[str, ...], settings: dict[str, str], output: IO[bytes] | None
    ) -> subprocess.Popen[bytes]:
        environment = {
            "GIT_DIR": str(self.path.absolute()),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_DEFAULT_HASH": "sha1",  # A git that is too old for another would refuse this as an option.
            **({"GIT_WORK_TREE": self.work_tree} if self.work_tree else {}),
            **({"GIT_INDEX_FILE": str(self.index.absolute())} if self.index else {}),
        }
        options = [part for name, value in (SETTINGS | settings).items() for part in ("-c", f"{name}={value}")]
        return subprocess.Popen(
            [program(), *options, *arguments],
            cwd=self.work_tree or "/",
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C in the server's terminal lets it finish.
        )


def program() -> str:
    found = shutil.which("git", path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
    if found is None:
        raise NoCheckpoint(MISSING)
    return found


def write_whole(path: Path, text: str) -> None:
    """After a crash the file is as it was, or whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
