"""The store of a standalone run: its sessions are in a folder of its own, and its settings come from the home.

A server may be using the home's database. The run writes only its spending and renewed sign-ins there.
"""

import asyncio
import json
import logging
import random
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from broker.errors import StartupError, StoreUnavailableError
from broker.protocol.events import Charge, LogEntry, Spending
from broker.state.session import State
from broker.store import backup, daily_spending, records, sign_in_lock
from broker.store.database import schema
from broker.store.database.base import Database, as_startup_error, as_unavailable_error
from broker.store.database.sqlite import WRITES, is_blank
from broker.store.home import id_of_home
from broker.store.opening import choose_database, open_database
from broker.store.projects import keys_of
from broker.store.store import Store

T = TypeVar("T")

log = logging.getLogger(__name__)

SETTINGS = (
    *("provider", "model_preferences", "model_list", "learned_limits", "chatgpt_host"),
    *("permissions", "rule", "trust", "spending", "secret", "browser", "mcp_off"),
)
"""The kinds of record that a run copies at its start. What it changes in them ends with it."""
SIGN_INS = ("chatgpt_account", "mcp_sign_in")
"""The kinds that it reads and writes in the home, since a refresh token works only once."""
RETRY_SECONDS = 5


class BorrowingStore(Store):
    def __init__(
        self, folder: Path, database: Database, connection: Connection, resources: ExitStack, home: Path, lent: Database
    ) -> None:
        super().__init__(folder, database, connection, resources)
        resources.callback(lent.engine.dispose)
        self._lender = self._sign_in_home = home
        self._lent = lent
        self._counted: dict[date, Spending] = {}
        """How much of the run's spending the home has."""
        self._counting = asyncio.Lock()

    async def close(self) -> None:
        await self._count_spending()
        await super().close()

    async def append(self, state: State, entries: Sequence[LogEntry], *, command: str | None = None) -> None:
        await super().append(state, entries, command=command)
        if any(isinstance(entry.event, Charge) for entry in entries):
            await asyncio.shield(self._count_spending())

    async def spending(self, days: int) -> dict[date, Spending]:
        async with self._counting:
            uncounted = self._uncounted(await super().spending(days))
            spent = await self._in_home(lambda connection: daily_spending.recent(connection, days))
        return {day: total + uncounted.get(day, Spending()) for day, total in spent.items()}

    async def records(self, kind: str) -> dict[str, Any]:
        if kind not in SIGN_INS:
            return await super().records(kind)
        if await asyncio.to_thread(backup.is_newly_restored, self._lender):  # They may have been spent since.
            return {}
        return await self._in_home(lambda connection: records.of_kind(connection, kind))

    async def put_record(self, kind: str, key: str, value: Any) -> None:
        if kind in SIGN_INS:
            await self._in_home(lambda connection: records.put(connection, kind, key, json.dumps(value)), writes=True)
        else:
            await super().put_record(kind, key, value)

    async def record(self, kind: str, key: str) -> Any:
        if kind == sign_in_lock.KIND:
            return await self._in_home(lambda connection: records.get(connection, kind, key))
        return await super().record(kind, key)

    async def swap_record(self, kind: str, key: str, old: Any, new: Any) -> bool:
        if kind != sign_in_lock.KIND:
            return await super().swap_record(kind, key, old, new)
        before, after = (each and json.dumps(each) for each in (old, new))
        return await self._in_home(lambda connection: records.swap(connection, kind, key, before, after), writes=True)

    async def copy_settings(self) -> None:
        stored = {kind: records.kind_on(self.projects.machine, kind) for kind in SETTINGS}
        found = await self._in_home(lambda connection: {it: records.of_kind(connection, stored[it]) for it in SETTINGS})
        await asyncio.gather(*(self.put_record(kind, *each) for kind in found for each in found[kind].items()))

    async def find_machine(self) -> None:
        """Makes the run count as the home's machine, if that is one of several."""
        self.projects = await self._in_home(lambda connection: keys_of(connection, id_of_home(self._lender)))

    def _uncounted(self, own: dict[date, Spending]) -> dict[date, Spending]:
        due = (day for day, spent in own.items() if spent != self._counted.get(day, Spending()))
        return {day: own[day] - self._counted.get(day, Spending()) for day in due}

    async def _count_spending(self) -> None:
        """Adds to the home's totals what they lack. If that fails, the next call makes up for it."""
        async with self._counting:
            try:
                own = await super().spending(days=2)  # Midnight may have come between.
                if due := self._uncounted(own):
                    await self._in_home(lambda connection: daily_spending.add_standalone(connection, due), writes=True)
                    self._counted |= {day: own[day] for day in due}
            except StoreUnavailableError as error:
                log.warning("This run's spending could not be added to the day's yet. %s", error.message)

    async def _in_home(self, work: Callable[[Connection], T], *, writes: bool = False) -> T:
        """Runs a transaction in the home's database, again if it collides with another."""

        def run() -> T:
            deadline = time.monotonic() + RETRY_SECONDS
            while True:
                try:
                    with self._lent.engine.execution_options(**{WRITES: writes}).begin() as connection:
                        return work(connection)
                except OperationalError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(random.uniform(0.005, 0.1))

        try:
            return await asyncio.to_thread(run)
        except SQLAlchemyError as error:
            raise as_unavailable_error(error) from error


async def open_borrowing(folder: Path, home: Path, url: str | None) -> Store:
    """Opens a store in `folder` that borrows from the home, if that has a database. Raises StartupError."""
    lent = await asyncio.to_thread(_database_of, home, url)
    if lent is None:
        return await Store.open(folder, None)
    store = BorrowingStore(folder, *await asyncio.to_thread(open_database, folder, None), home, lent)
    try:
        if url:
            await store.find_machine()
        await store.copy_settings()
    except StoreUnavailableError as error:
        await store.close()
        raise StartupError(error.message) from None
    return store


def _database_of(home: Path, url: str | None) -> Database | None:
    if not url and is_blank(home):
        return None
    database = choose_database(home, url)
    try:
        with database.engine.connect() as connection:
            revision = schema.revision_of(connection)
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise as_startup_error(database, error) from None
    finally:
        database.engine.dispose()
    if revision not in (None, schema.revisions(schema.HISTORY)[-1]):
        raise StartupError(
            f"{database.name} is from another release (schema {revision}). Use the same Moorage for the server and for "
            "--standalone, and start the server once after an upgrade."
        )
    return database if revision else None
