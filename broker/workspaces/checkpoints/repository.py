"""Keeps a project's file contents in a bare git repository of Moorage's own.

Git runs outside any sandbox, on a folder that the agent controls. So it gets no configuration but this module's,
attributes that outrank the workspace's, and never a command that writes to the workspace.
"""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, BinaryIO

from broker.errors import ConflictError
from tools.common import durable
from tools.common.git import GitError, GitProcess

SECONDS = 120
INDEXES = "indexes"
LOCK = "lock"
TREE = "40000"
"""The mode of a folder in a tree."""
FIXED_FILES = {
    "HEAD": b"ref: refs/heads/main\n",
    "info/attributes": b"* -text !eol !crlf !filter !ident !working-tree-encoding !diff\n",
}
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.fsmonitor": "false",
    "core.protectNTFS": "false",  # Or a name such as `git~1` would be left out in silence.
    "core.compression": "1",
    "core.fsync": "objects,pack-metadata",
    "core.fsyncMethod": "batch",
}
LOST = "The checkpoint of that file is missing from the home."


class NoCheckpointError(ConflictError):
    """A checkpoint cannot be made or used. The message says why."""

    def __init__(self, message: str) -> None:
        super().__init__("no_checkpoint", message)


@dataclass(frozen=True)
class CheckpointRepo:
    path: Path
    work_tree: str | None = None
    index: Path | None = None

    def lock(self, *, exclusive: bool = False) -> BinaryIO:
        """Locks the repository, creating or repairing it first. Closing the returned file releases the lock.

        Code that adds contents holds a shared lock until the database names them. Code that removes contents takes the
        exclusive lock, which raises BlockingIOError instead of waiting.
        """
        while True:
            durable.make_folders(self.path)
            file = (self.path / LOCK).open("ab")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
                if os.fstat(file.fileno()).st_nlink:  # Otherwise the repository was removed meanwhile.
                    self._repair()
                    return file
            except BaseException:
                file.close()
                raise
            file.close()

    def index_of(self, workspace: str) -> Path:
        """Returns the path of a workspace's git index, which caches its files' sizes and times."""
        return self.path / INDEXES / short_hash(workspace)

    def start(
        self,
        *arguments: str,
        settings: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> GitProcess:
        environment = {
            "GIT_DIR": str(self.path.absolute()),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            **({"GIT_WORK_TREE": self.work_tree} if self.work_tree else {}),
            **({"GIT_INDEX_FILE": str(self.index.absolute())} if self.index else {}),
        }
        return GitProcess(
            arguments,
            cwd=self.work_tree or "/",
            environment=environment,
            settings={**SETTINGS, **(settings or {})},
            output=output,
            pass_fds=pass_fds,
        )

    def run(self, *arguments: str, input: bytes = b"", settings: Mapping[str, str] | None = None) -> bytes:
        with self.start(*arguments, settings=settings) as process:
            return process.finish(SECONDS, input)

    def add_blob(self, content: bytes) -> str:
        """Stores a file's content, and returns its id."""
        with self.syncing_folders():
            return self.run("hash-object", "-w", "--stdin", input=content).decode().strip()

    def add_tree(self, entries: Iterable[tuple[str, str, str]]) -> str:
        """Stores a tree of modes, ids and names, and returns its id. `git mktree` would ignore `core.fsync`."""
        named = [(os.fsencode(name), mode, id) for mode, id, name in entries]
        named.sort(key=lambda entry: entry[0] + b"/" * (entry[1] == TREE))
        content = b"".join(b"%b %b\0%b" % (mode.encode(), name, bytes.fromhex(id)) for name, mode, id in named)
        return self.run("hash-object", "-w", "--literally", "-t", "tree", "--stdin", input=content).decode().strip()

    def blob(self, id: str) -> bytes:
        with self.blobs() as read:
            return read(id)

    @contextmanager
    def blobs(self) -> Iterator[Callable[[str], bytes]]:
        """Yields a function that reads contents by their ids, all through one git process."""
        with self.start("cat-file", "--batch") as process:

            def read(id: str) -> bytes:
                assert process.stdin
                assert process.stdout
                with suppress(BrokenPipeError):
                    os.write(process.stdin.fileno(), f"{id}\n".encode())
                match process.stdout.readline().split():
                    case [_, b"blob", size] if len(content := process.stdout.read(int(size) + 1)) > int(size):
                        return content[:-1]
                raise NoCheckpointError(LOST)

            yield read

    def existing(self, ids: Collection[str]) -> set[str]:
        """Returns the ids whose objects are in the repository."""
        lines = self.run("cat-file", "--batch-check", input="".join(f"{id}\n" for id in ids).encode()).decode()
        return {line.split()[0] for line in lines.splitlines() if not line.endswith(" missing")}

    def merge(self, ours: str, base: str, theirs: str) -> str | None:
        """Merges three contents as git would, and returns the result's id. None for a conflict or a binary file."""
        with TemporaryDirectory(dir=self.path / INDEXES) as scratch, self.blobs() as read:
            sides = [Path(scratch, name) for name in ("ours", "base", "theirs")]
            for side, id in zip(sides, (ours, base, theirs), strict=True):
                side.write_bytes(read(id))
            try:
                merged = self.run("merge-file", "--stdout", *(str(side.absolute()) for side in sides))
            except GitError:
                return None
        return self.add_blob(merged)

    @contextmanager
    def syncing_folders(self) -> Iterator[None]:
        """Syncs the folders that the block adds objects to. Git syncs only the objects themselves."""
        began = time.time() - 1  # A disk's clock is coarser.
        yield
        objects = self.path / "objects"
        for folder in (*objects.iterdir(), objects):
            with suppress(FileNotFoundError):  # Git's scratch folders come and go.
                if folder.stat().st_mtime >= began:
                    durable.sync_folder(folder)

    @contextmanager
    def changing_index(self) -> Iterator["CheckpointRepo"]:
        """Yields the repository with a copy of its index, which replaces it once the block's objects are synced.

        Git never reads again a file that the index has, so the index must not outlive an object in a power cut.
        """
        assert self.index
        draft = self.index.with_name(f"{self.index.name}-new")
        for leftover in (draft, draft.with_suffix(".lock")):
            leftover.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self.index, draft)  # Git compares the files' times with the index's own.
        with self.syncing_folders():
            yield replace(self, index=draft)
        with suppress(FileNotFoundError):
            draft.replace(self.index)

    def _repair(self) -> None:
        """Recreates the folders and the fixed files, if any is missing or damaged."""
        if not (self.path / "objects").is_dir():
            shutil.rmtree(self.path / INDEXES, ignore_errors=True)  # They would say that all is stored already.
        for folder in ("objects/pack", "refs", INDEXES):
            durable.make_folders(self.path / folder)
        for name, content in FIXED_FILES.items():
            if not (path := self.path / name).is_file() or path.read_bytes() != content:
                durable.write(path, content)


def short_hash(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
