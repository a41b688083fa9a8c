"""Runs queries in a pool of threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from broker.errors import StoreUnavailableError
from broker.store.database.base import Database, as_unavailable_error, is_disconnect

T = TypeVar("T")


class DatabaseReader:
    def __init__(self, database: Database, threads: Executor) -> None:
        self._database = database
        self._threads = threads
        self._closed = False

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Returns a query's result. It runs once more if the connection is lost. Raises StoreUnavailableError."""

        def attempt() -> T:
            with self._database.engine.connect() as connection:
                return query(connection)

        def run() -> T:
            try:
                return attempt()
            except SQLAlchemyError as error:
                if not is_disconnect(error):
                    raise
                return attempt()

        if self._closed:
            raise StoreUnavailableError("The server is stopping.")
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except SQLAlchemyError as error:
            raise as_unavailable_error(error) from error

    def close(self) -> None:
        """Refuses further queries."""
        self._closed = True
