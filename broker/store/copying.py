"""Copies the sessions of a SQLite database into a PostgreSQL one of the same revision, which may have others."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Table, select

from broker.protocol.events import Spending
from broker.store import daily_spending
from broker.store.database import tables
from broker.store.database.base import Database
from broker.store.ownership import owner_of

ROWS_AT_ONCE = 200

Row = dict[str, Any]


def copy_sessions(source: Connection, target: Connection, database: Database) -> tuple[int, list[str]]:
    """Returns how many sessions were copied, and the ids of those that the target has already."""
    machine = owner_of(target).stored_name
    own = set(source.scalars(select(tables.sessions.c.id)))
    known = own & set(target.scalars(select(tables.sessions.c.id)))
    for rows in _batches(source, tables.sessions, "id", known):
        target.execute(tables.sessions.insert(), [row | {"machine": machine} for row in rows])
    for table in (each for each in tables.metadata.sorted_tables if "session" in each.c):
        for rows in _batches(source, table, "session", known):
            if table is tables.passages:
                for id, row in zip(database.new_passage_ids(target, len(rows)), rows, strict=True):
                    row["id"] = id
                database.index(target, {row["id"]: row["folded"] for row in rows})
            elif table is tables.file_changes:  # Only the order of their ids matters.
                rows = [{name: value for name, value in row.items() if name != "id"} for row in rows]
            target.execute(table.insert(), rows)
    return len(own - known), sorted(known)


def copy_workspaces(source: Connection, target: Connection) -> None:
    machine = owner_of(target).stored_name or ""
    for row in source.execute(select(tables.workspaces)).mappings():
        target.execute(tables.upsert(tables.workspaces), {**row, "machine": machine})


def add_spending(source: Connection, target: Connection) -> None:
    for row, spending in source.execute(select(tables.days)):
        daily_spending.add_to_day(target, row.partition(" ")[0], Spending.model_validate_json(spending))


def all_records(source: Connection) -> list[tuple[str, str, str]]:
    """Returns the kind, the key and the document of each."""
    return [(kind, key, document) for kind, key, document in source.execute(select(tables.records))]


def _batches(source: Connection, table: Table, session_column: str, left_out: set[str]) -> Iterator[list[Row]]:
    found = source.execute(select(table).order_by(*table.primary_key)).mappings()
    for batch in found.partitions(ROWS_AT_ONCE):
        if rows := [dict(row) for row in batch if row[session_column] not in left_out]:
            yield rows
