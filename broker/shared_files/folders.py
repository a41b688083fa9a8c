"""Reads and writes the shared files of one home. All of it blocks."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from broker.shared_files.merging import merge_text
from tools.common import durable
from tools.common.text import MB, human_size, valid
from tools.errors import ToolError
from tools.files.disk import open_regular
from tools.skills.files import IGNORED_NAMES
from tools.skills.scan import SETTLED_SECONDS

MAX_FILE_BYTES = 5 * MB
MAX_FILES = 5000
IGNORED = (*IGNORED_NAMES, ".venv", f"{durable.TEMP_PREFIX}*", ".*.sw?", "*~", ".#*")
UNREADABLE = "?"


class NotSharedError(Exception):
    """Says why a file stays as it is on this machine."""


@dataclass(frozen=True)
class FileContent:
    data: bytes
    is_program: bool = False

    @property
    def tag(self) -> str:
        return hashlib.sha256(self.data).hexdigest() + "x" * self.is_program


@dataclass
class Folder:
    """The files under a path that fit some patterns. Their names are relative to it."""

    path: Path
    patterns: tuple[str, ...] = ("*",)
    is_flat: bool = False
    """If so, only the files right in it count, and they may be links. Otherwise no link is followed."""
    merge: Callable[[bytes, bytes, bytes], bytes | None] = merge_text
    lock: "threading.RLock" = field(default_factory=threading.RLock)
    _known: dict[str, tuple[object, str]] = field(default_factory=dict)

    def tags(self) -> dict[str, str]:
        """Returns a tag of each file's content. It reads only those that have changed since the last call."""
        before, self._known = self._known, {}
        for name in islice(self._names(), MAX_FILES):
            with suppress(OSError):
                status = os.stat(self.path / name)
                is_settled = abs(time.time() - status.st_ctime) > SETTLED_SECONDS
                stamp = (status.st_ino, status.st_size, status.st_ctime_ns) if is_settled else object()
                self._known[name] = before[name] if before.get(name, (None,))[0] == stamp else (stamp, self._tag(name))
        return {name: tag for name, (_, tag) in self._known.items()}

    def read(self, name: str) -> FileContent | None:
        """Returns a file, or None if there is none. Raises NotSharedError or OSError."""
        try:
            with open_regular(self._locate(name)) as file:
                data, mode = file.read(MAX_FILE_BYTES + 1), os.fstat(file.fileno()).st_mode
        except FileNotFoundError:
            return None
        except ToolError:
            raise NotSharedError("It is not a regular file here") from None
        if len(data) > MAX_FILE_BYTES:
            raise NotSharedError(f"It is larger than {human_size(MAX_FILE_BYTES)}")
        return FileContent(data, bool(mode & stat.S_IXUSR))

    def write(self, name: str, content: FileContent | None) -> None:
        """Replaces a file, or with None removes it, and the folders that this leaves empty."""
        if content:
            durable.write(self._locate(name), content.data, mode=0o700 if content.is_program else 0o600)
            return
        with suppress(FileNotFoundError):
            (self.path / name).unlink()
            durable.sync_folder((self.path / name).parent)
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (self.path / folder).rmdir()

    def replace(self, name: str, old: FileContent | None, new: FileContent | None) -> bool:
        """Writes a file only if it is still `old`, and says whether it was."""
        with self.lock:
            if is_unchanged := self.read(name) == old:
                self.write(name, new)
            return is_unchanged

    def covers(self, name: str) -> bool:
        parts = name.split("/")
        is_plain = valid(name) == name and not {"", ".", ".."} & set(parts) and not any(map(_is_ignored, parts))
        return is_plain and not (self.is_flat and parts[1:]) and any(fnmatch(name, each) for each in self.patterns)

    def _names(self) -> Iterator[str]:
        for top, folders, files in os.walk(self.path):
            folders[:] = [] if self.is_flat else sorted(each for each in folders if not _is_ignored(each))
            names = (os.path.relpath(os.path.join(top, each), self.path) for each in sorted(files))
            yield from filter(self.covers, names)

    def _tag(self, name: str) -> str:
        with suppress(NotSharedError, OSError):
            if content := self.read(name):
                return content.tag
        return UNREADABLE

    def _locate(self, name: str) -> Path:
        real = Path(os.path.realpath(self.path / name))
        if not self.is_flat and real != Path(os.path.realpath(self.path), name):
            raise NotSharedError("It is a link here, or lies in a linked folder")
        if self.is_flat and (self.path / name).is_symlink() and not real.exists():
            raise NotSharedError("It is a link that leads nowhere")
        return real


def _is_ignored(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in IGNORED)
