"""Adds up what was spent on each local day. The totals stay when their sessions are deleted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import reduce

from sqlalchemy import Connection, bindparam, select

from broker.protocol.events import Charge, LogEntry, Spending
from broker.store.database.tables import days, upsert
from broker.store.ownership import owner_of

STANDALONE = " standalone"
"""Follows the day in the row of the standalone runs. It is apart, so that they never collide with the server."""

_PUT = upsert(days)
_GET = select(days).where(days.c.day.between(bindparam("first"), bindparam("last")))
_GET_ROW = select(days.c.spending).where(days.c.day == bindparam("day"))


def add(connection: Connection, entries: Sequence[LogEntry]) -> None:
    charges: dict[date, list[Charge]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry.event, Charge):
            charges[entry.at.astimezone().date()].append(entry.event)
    for day, of_day in charges.items():
        add_charges(connection, day, of_day)


def add_charges(connection: Connection, day: date, charges: Sequence[Charge]) -> None:
    add_to_day(connection, day.isoformat(), reduce(Spending.plus, charges, Spending()))


def add_to_day(connection: Connection, day: str, more: Spending) -> None:
    machine = owner_of(connection).stored_name  # Each has a row of its own, for the same reason.
    _add(connection, f"{day} on {machine}" if machine else day, more)


def add_standalone(connection: Connection, spent: Mapping[date, Spending]) -> None:
    for day, more in spent.items():
        _add(connection, f"{day}{STANDALONE}", more)


def _add(connection: Connection, row: str, more: Spending) -> None:
    stored = connection.scalar(_GET_ROW, {"day": row})
    total = Spending.model_validate_json(stored) + more if stored else more
    connection.execute(_PUT, {"day": row, "spending": total.model_dump_json()})


def recent(connection: Connection, count: int) -> dict[date, Spending]:
    today = datetime.now().astimezone().date()
    return _read(connection, [today - timedelta(days=back) for back in range(count)]) if count > 0 else {}


def _read(connection: Connection, wanted: Sequence[date]) -> dict[date, Spending]:
    rows = connection.execute(_GET, {"first": min(wanted).isoformat(), "last": str(max(wanted) + timedelta(days=1))})
    stored: dict[date, Spending] = defaultdict(Spending)
    for row, spending in rows:
        stored[date.fromisoformat(row.partition(" ")[0])] += Spending.model_validate_json(spending)
    return {day: stored[day] for day in wanted}
