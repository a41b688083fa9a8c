"""Makes one folder the same as the database's copy, in both directions.

A second folder, the base, holds each file as it was when the two last agreed. That tells which side has changed.
"""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from broker.shared_files.folders import FileContent, Folder, NotSharedError
from broker.shared_files.stored import StoredFiles
from tools.common import durable


@dataclass
class Mirror:
    name: str
    own: Folder
    base: Folder
    stored: StoredFiles
    set_aside: Callable[[str, FileContent], Awaitable[None]]
    """Keeps this machine's version of a file that cannot be merged."""
    is_needed: Callable[[str], bool] = lambda _: False
    """Says whether a file has to stay although another machine has removed it. It blocks."""
    lock: AbstractAsyncContextManager[object] = field(default_factory=asyncio.Lock)
    problems: dict[str, str] = field(default_factory=dict)
    """Why files are not shared, by name."""

    def prepare(self) -> None:
        """Has a missing folder filled again, so that moving it away removes nothing on other machines. It blocks."""
        if not self.own.path.is_dir():
            shutil.rmtree(self.base.path, ignore_errors=True)
            durable.make_folders(self.own.path)

    async def sync(self, own: dict[str, str], stored: dict[str, str]) -> None:
        """Reconciles what differs, given the tags of the folder's files and those of all stored files."""
        base, prefix = await asyncio.to_thread(self.base.tags), f"{self.name}/"
        stored = {key.removeprefix(prefix): tag for key, tag in stored.items() if key.startswith(prefix)}
        problems = {}
        for name in sorted({*own, *base, *stored}):
            if not own.get(name) == base.get(name) == stored.get(name) and self.own.covers(name):
                try:
                    async with self.lock:
                        while not await self._reconcile(name):
                            pass
                except (NotSharedError, OSError) as error:
                    problems[name] = str(getattr(error, "strerror", error))
        self.problems = problems

    async def _reconcile(self, name: str) -> bool:
        """Makes a file the same on both sides, unless it changes meanwhile. After a crash, any step can be repeated."""
        stored = await self.stored.read(key := f"{self.name}/{name}")
        await asyncio.to_thread(self.prepare)
        ours, base = await asyncio.to_thread(lambda: (self.own.read(name), self.base.read(name)))
        result = await self._choose(name, base, ours, stored.content) if stored.record else ours
        if result != stored.content and not await self.stored.replace(key, stored, result):
            return False
        if result != ours and not await asyncio.to_thread(self.own.replace, name, ours, result):
            if result != stored.content:  # The stored file now includes `ours`, from which the newer edit began.
                await asyncio.to_thread(self.base.write, name, ours)
            return False
        await asyncio.to_thread(self.base.write, name, result)
        return True

    async def _choose(
        self, name: str, base: FileContent | None, ours: FileContent | None, theirs: FileContent | None
    ) -> FileContent | None:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return ours if theirs is None and await asyncio.to_thread(self.is_needed, name) else theirs
        merged = await asyncio.to_thread(self.own.merge, *(each.data if each else b"" for each in (base, ours, theirs)))
        if not (ours and theirs):  # A change outweighs a removal.
            return FileContent(merged) if merged and self.own.is_flat else ours or theirs
        if merged is None:
            await self.set_aside(f"{self.name}/{name}", ours)
            return theirs
        return FileContent(merged, ours.is_program or theirs.is_program)
