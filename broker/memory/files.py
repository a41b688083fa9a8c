"""Reads and writes the memory files: `memory/user.md` in the home, and one beside it for each project."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath

from broker.errors import ConflictError, TooLargeError, require_fewer
from broker.state.folder import memory_in
from broker.store.home import SharedLock
from broker.store.projects import ProjectKeys
from tools.common import durable, text_file
from tools.common.text import human_size, valid
from tools.errors import ToolError
from tools.files.disk import open_regular
from tools.memory import notes
from tools.memory.notes import MAX_BYTES

LABEL, JOINED_MARK = ".project", "joined"
LOCK_FILE = "memory.lock"
LOCK_SECONDS = 30
MAX_PROJECTS = 1000


class MemoryFileError(ConflictError):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__("unusable_memory", f"{path} {problem}.")


class MemoryFiles:
    """Reads and writes memories, by their project's folder or None for the person's. Methods raise RequestError."""

    def __init__(self, home: Path, mask: Callable[[str], str], keys: ProjectKeys | None = None) -> None:
        self.folder = memory_in(home)
        self.keys = keys or ProjectKeys()
        self.written = asyncio.Event()
        self.mask = mask
        """Hides secrets' values. All that is read or written passes through it."""
        self.lock = SharedLock(home / LOCK_FILE, LOCK_SECONDS, "Another change to the memory has not ended.")
        """Held from reading a file until it is written, so that no change replaces another."""

    def path(self, project: str | None) -> Path:
        return self.folder / "user.md" if project is None else self._path_of(self.keys.key(project))

    async def read(self, project: str | None) -> str:
        return await asyncio.to_thread(lambda: self.mask(_read(self.path(project))))

    async def write(self, project: str | None, text: str) -> None:
        """Replaces a file. The caller holds the lock."""
        key = project and self.keys.key(project)
        await asyncio.to_thread(lambda: _write(self.path(project), key, self.mask(valid(text))))
        self.written.set()

    async def rewrite(self, project: str | None, change: Callable[[str], str]) -> None:
        """Changes a file's text as it is stored, before secrets are masked. The caller holds the lock."""
        await self.write(project, await asyncio.to_thread(lambda: change(_read(self.path(project)))))

    async def save_edit(self, project: str | None, text: str, base: str | None) -> str:
        """Saves the person's edit of `base`, keeping what others have changed since. Returns the text as saved."""
        async with self.lock:
            text = notes.tidy(text) if base is None else notes.merge(base, text, await self.read(project))
            require_room(text)
            if text:
                await self.require_may_have_memory(project)
            await self.write(project, text)
            return await self.read(project)

    async def move(self, project: str, to: str) -> None:
        """Adds a project's notes to another's, and removes them."""
        async with self.lock:
            await self.write(to, notes.merge("", await self.read(project), await self.read(to)))
            await self.write(project, "")

    async def projects(self) -> list[str]:
        """Lists the projects that have a memory."""
        return sorted(map(self.keys.shown, await asyncio.to_thread(self._stored_keys)))

    async def require_may_have_memory(self, project: str | None) -> None:
        """Raises ConflictError if a project has no memory yet, and too many others have. The caller holds the lock."""
        if project and not await asyncio.to_thread(self.path(project).exists):
            things, advice = "projects with a memory", "The person can empty one in Settings."
            require_fewer("too_many_projects", len(await self.projects()), MAX_PROJECTS, things, advice)

    def claim_projects(self) -> None:
        """Renames, once, the memories that a home had before it joined others, so that they stay its own. It blocks."""
        if (self.folder / JOINED_MARK).exists():
            return
        for old in self._stored_keys():
            if (new := self.keys.key(old)) != old:
                durable.write(self._path_of(new).with_suffix(LABEL), os.fsencode(new))
                durable.publish(self._path_of(old), self._path_of(new))
                self._path_of(old).with_suffix(LABEL).unlink()
        durable.write(self.folder / JOINED_MARK, b"")

    def is_label_in_use(self, name: str) -> bool:
        """Says whether a file names the project of a memory that exists. It blocks."""
        return name.endswith(LABEL) and (self.folder / name).with_suffix(".md").exists()

    def _stored_keys(self) -> list[str]:
        named = (os.fsdecode(file.read_bytes()) for file in self.folder.glob(f"*{LABEL}") if file.is_file())
        return [key for key in named if self._path_of(key).exists()]

    def _path_of(self, key: str) -> Path:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(key).name)[:40]
        return self.folder / f"{name}-{hashlib.sha256(os.fsencode(key)).hexdigest()[:12]}.md"


def require_room(text: str) -> None:
    if len(text.encode()) > MAX_BYTES:
        raise TooLargeError(
            f"A memory holds at most {human_size(MAX_BYTES)}. Only the person can make room, in Settings."
        )


def _read(path: Path) -> str:
    try:
        with open_regular(Path(os.path.realpath(path))) as file:
            data = file.read(2 * MAX_BYTES + 1)
        if len(data) > 2 * MAX_BYTES:
            raise MemoryFileError(path, f"is larger than {human_size(2 * MAX_BYTES)}. Shorten it")
        return notes.tidy(text_file.decode(data))
    except FileNotFoundError:
        return ""
    except UnicodeError:
        raise MemoryFileError(path, "is not UTF-8 text. Save it as UTF-8") from None
    except ToolError:
        raise MemoryFileError(path, "is not a regular file") from None
    except OSError as error:
        raise MemoryFileError(path, f"cannot be read: {error.strerror}") from None


def _write(path: Path, project: str | None, text: str) -> None:
    label = path.with_suffix(LABEL)
    try:
        if not (text or path.is_symlink()):
            path.unlink(missing_ok=True)
            label.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                durable.sync_folder(path.parent)
            return
        if project and not label.exists():
            durable.write(label, os.fsencode(project))
        durable.write(Path(os.path.realpath(path)), text.encode())  # A link into the person's dotfiles stays a link.
    except OSError as error:
        raise MemoryFileError(path, f"cannot be written: {error.strerror}") from None
