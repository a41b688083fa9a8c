"""Finds and copies the files that a conversation refers to: its artifacts and its commands' outputs."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from broker.state.folder import SessionFolder
from tools.common import durable

NAME = r"\w[\w.+-]*"
NAME_BYTES = 200
PORTABLE = rf"artifacts/{NAME}|processes/[a-z0-9]{{9}}/output"
# As `SessionFolder.save` names them.
ARTIFACT = re.compile(r"[a-z0-9]{8}-[\w.+-]+")


def is_portable(path: str) -> bool:
    """Returns whether a path, relative to the session's folder, is that of an artifact or a command's output."""
    return bool(re.fullmatch(PORTABLE, path)) and len(path.encode()) <= NAME_BYTES


class ReferencedFiles:
    def __init__(self, folder: SessionFolder) -> None:
        self._folder = folder
        self._in_a_path = re.compile(rf"{folder.from_home}/({PORTABLE})")
        self._paths: set[str] = set()

    def scan(self, text: str) -> None:
        self._paths.update(self._in_a_path.findall(text), (f"artifacts/{name}" for name in ARTIFACT.findall(text)))

    def paths(self) -> list[str]:
        """Returns the paths found that exist.

        Each is also tried without a final full stop, which may end a sentence.
        """
        candidates = {path for found in self._paths for path in (found, found.rstrip(".")) if is_portable(path)}
        return sorted(path for path in candidates if os.path.isfile(self._folder.path / path))


def open_regular(path: Path) -> BinaryIO | None:
    """Opens a regular file, or returns None. The agent can write here, so it may have become a link or a FIFO."""
    with suppress(OSError):
        file = open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")  # noqa: SIM115
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file
        file.close()
    return None


def copy_files(paths: list[str], source: SessionFolder, target: SessionFolder) -> None:
    for path in paths:
        if original := open_regular(source.path / path):
            with original:
                append(target, path, original)


def append(folder: SessionFolder, path: str, content: BinaryIO) -> None:
    target = folder.path / path
    durable.make_folders(target.parent)
    with target.open("ab") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        durable.sync(file.fileno())
    durable.sync_folder(target.parent)


def copy_scratch(source: SessionFolder, target: SessionFolder) -> None:
    with suppress(shutil.Error, FileNotFoundError):  # Raised at the end, for such things as sockets.
        shutil.copytree(source.scratch, target.scratch, symlinks=True, dirs_exist_ok=True)
    durable.sync_tree(target.scratch)
