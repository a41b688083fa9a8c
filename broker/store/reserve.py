"""Keeps some of the disk in reserve, since a deletion has to write to the database before it frees anything."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from broker.store.database import sqlite
from tools.common.folders import size_of

FILE = "reserve"
MIN_BYTES = 2**20
MAX_BYTES = 16 * 2**20
LEFT_FREE = 2**18
"""The reserve never takes the disk's last bytes."""
CHECK_SECONDS = 10


class DiskReserve:
    """A file that only takes space. It grows with the database, as does what a deletion writes."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._users = 0
        self._is_kept = False
        self._resizing = asyncio.Lock()

    async def keep_forever(self) -> None:
        self._is_kept = True
        while True:
            await self._restore()
            await asyncio.sleep(CHECK_SECONDS)

    @asynccontextmanager
    async def available(self) -> AsyncIterator[bool]:
        """Gives the reserve up for the length of a block if the disk is nearly full. Yields whether it is."""
        self._users += 1
        try:
            async with self._resizing:
                is_full = await asyncio.to_thread(self._give_up_if_full)
            yield is_full
        finally:
            self._users -= 1
            await self._restore()

    async def _restore(self) -> None:
        async with self._resizing:
            if self._is_kept and not self._users:
                await asyncio.to_thread(self._resize)

    def _give_up_if_full(self) -> bool:
        with suppress(OSError):
            disk = shutil.disk_usage(self._home)
            if disk.total and disk.free < MAX_BYTES:  # Some shared folders tell no sizes.
                (self._home / FILE).unlink(missing_ok=True)
                return True
        return False

    def _resize(self) -> None:
        database = size_of(self._home / sqlite.FILE) + size_of(self._home / f"{sqlite.FILE}-wal")
        wanted = min(MIN_BYTES * (1 + 2 * database // MIN_BYTES), MAX_BYTES)
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
        with suppress(OSError), open(os.open(self._home / FILE, flags, 0o600), "ab") as file:
            size = file.tell()
            if size > wanted:
                file.truncate(wanted)
            elif (added := min(wanted - size, shutil.disk_usage(self._home).free - LEFT_FREE)) > 0:
                if sys.platform == "linux":
                    os.posix_fallocate(file.fileno(), size, added)
                else:
                    file.write(bytes(added))
