"""Runs all writes in one thread, with group commit: the writes that queue up during a commit share the next one."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from broker.errors import StoreUnavailableError
from broker.store.database.base import Database, as_unavailable_error, is_disconnect

T = TypeVar("T")

QUEUE_LIMIT = 256

Change = Callable[[Connection], object]
"""A write. It must be safe to repeat, since it runs again if the connection is lost during its commit."""


@dataclass
class _Write:
    change: Change
    done: asyncio.Future[None]
    in_transaction: bool = True
    error: Exception | None = None


class DatabaseWriter:
    def __init__(self, database: Database, connection: Connection) -> None:
        self._database = database
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._queue_slots = asyncio.Semaphore(QUEUE_LIMIT)
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._closed = False
        self.wrote_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="store-writer", daemon=True)
        self._thread.start()

    async def write(
        self, change: Callable[[Connection], T], *, in_transaction: bool = True, is_routine: bool = False
    ) -> T:
        """Returns a change's result once it is committed. Once queued, it is made even if the caller is cancelled.

        A change that is not `in_transaction` runs between two commits, and begins its own transactions. One that
        `is_routine` comes whether or not anybody works, and does not count for `wrote_at`.
        """
        if not is_routine:
            self.wrote_at = time.monotonic()
        results: list[T] = []
        async with self._queue_slots:
            if self._closed:
                raise StoreUnavailableError("The server is stopping.")
            write = _Write(lambda it: results.append(change(it)), self._loop.create_future(), in_transaction)
            self._queue.put(write)
            await write.done
        return results[-1]  # A change that was repeated counts with its last result.

    async def close(self) -> None:
        """Finishes the writes that are queued, and stops the thread."""
        async with self._queue_slots:
            self._closed = True
            self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        while True:
            try:
                queued = [self._queue.get(timeout=self._database.ping_seconds)]
            except Empty:
                self._ping()
                continue
            queued += [self._queue.get() for _ in range(self._queue.qsize())]
            for in_transaction, group in groupby(filter(None, queued), lambda write: write.in_transaction):
                writes = list(group)
                (self._commit_group if in_transaction else self._run_each)(writes)
                self._loop.call_soon_threadsafe(_resolve_futures, writes)
            if None in queued:
                self._connection.close()
                return

    def _ping(self) -> None:
        """Regains a lost connection, and with it the database's lock, without waiting for a write."""
        with suppress(SQLAlchemyError, StoreUnavailableError):
            self._commit([lambda connection: connection.exec_driver_sql("SELECT 1")])

    def _run_each(self, writes: list[_Write]) -> None:
        for write in writes:
            try:
                self._reconnect_if_lost()
                write.change(self._connection)
            except Exception as error:
                write.error = error

    def _commit_group(self, writes: list[_Write]) -> None:
        try:
            self._commit([write.change for write in writes])
        except Exception as error:
            cannot_split = len(writes) == 1 or not self._connected
            for write in writes:
                if cannot_split:
                    write.error = error
                else:
                    self._commit_group([write])

    def _commit(self, changes: list[Change]) -> None:
        try:
            self._transact(changes)
        except SQLAlchemyError as error:
            if not is_disconnect(error):
                raise
            self._transact(changes)

    def _reconnect_if_lost(self) -> None:
        if not self._connected:
            self._connection.close()
            self._connection = self._database.connect_writer()

    def _transact(self, changes: list[Change]) -> None:
        self._reconnect_if_lost()
        with self._connection.begin():
            for change in changes:
                change(self._connection)

    @property
    def _connected(self) -> bool:
        return not (self._connection.closed or self._connection.invalidated)


def _resolve_futures(writes: list[_Write]) -> None:
    for write in writes:
        if write.done.cancelled():
            continue
        if write.error is None:
            write.done.set_result(None)
        else:
            error = write.error
            write.done.set_exception(as_unavailable_error(error) if isinstance(error, SQLAlchemyError) else error)
