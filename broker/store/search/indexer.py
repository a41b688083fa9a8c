"""Indexes in the background what is too large for its own commit: imported sessions and long outputs."""

import asyncio
from functools import partial
from pathlib import Path

from broker.errors import StoreUnavailableError
from broker.store.database.base import Database
from broker.store.database.reader import DatabaseReader
from broker.store.database.writer import DatabaseWriter
from broker.store.search import backlog, long_outputs

RETRY_SECONDS = 5


class Indexer:
    def __init__(self, home: Path, database: Database, reader: DatabaseReader, writer: DatabaseWriter) -> None:
        self._home = home
        self._database = database
        self._reader = reader
        self._writer = writer
        self._is_due = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def close(self) -> None:
        self._task.cancel()

    def schedule(self) -> None:
        self._is_due.set()

    async def _run(self) -> None:
        while True:
            self._is_due.clear()
            try:
                if await self._reader.read(backlog.pending):
                    await self._writer.write(partial(backlog.index_some, database=self._database))
                elif await self._reader.read(long_outputs.pending):
                    await self._writer.write(partial(long_outputs.index_some, database=self._database, home=self._home))
                else:
                    await self._is_due.wait()
            except StoreUnavailableError:
                await asyncio.sleep(RETRY_SECONDS)
