"""Stores small JSON documents that belong to no log, by kind and key."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, select, text

from broker.store.database.tables import records, upsert

# The key of these kinds is a session's id, and they are deleted with that session.
INCOMPLETE, IMPORTED, OLD_CHECKPOINTS = "arriving", "imported", "old_checkpoints"
UNINDEXED, UNINDEXED_OUTPUTS = "unindexed", "unindexed_outputs"
PARENT_TURN = "parent_turn"
OF_A_SESSION = PARENT_TURN, INCOMPLETE, IMPORTED, OLD_CHECKPOINTS, UNINDEXED, UNINDEXED_OUTPUTS

_PUT = upsert(records)
_ADD = text("INSERT INTO records (kind, key, value) VALUES (:kind, :key, :value) ON CONFLICT DO NOTHING")


def of_kind(connection: Connection, kind: str) -> dict[str, Any]:
    rows = connection.execute(select(records.c.key, records.c.value).where(records.c.kind == kind)).all()
    return {key: json.loads(value) for key, value in sorted(rows)}


def get(connection: Connection, kind: str, key: str) -> Any:
    """Returns a record's value, or None if there is no such record."""
    return json.loads(connection.scalar(select(records.c.value).filter_by(kind=kind, key=key)) or "null")


def first(connection: Connection, kind: str) -> tuple[str, Any] | None:
    """Returns the key and the value of any one record of a kind."""
    row = connection.execute(select(records.c.key, records.c.value).filter_by(kind=kind).limit(1)).first()
    return (row.key, json.loads(row.value)) if row else None


def kinds_where(connection: Connection, test: Callable[[str], bool]) -> list[str]:
    rows = connection.execute(select(records.c.kind, records.c.value))
    return sorted({kind for kind, value in rows if test(json.dumps(json.loads(value), ensure_ascii=False))})


def put(connection: Connection, kind: str, key: str, document: str) -> None:
    connection.execute(_PUT, {"kind": kind, "key": key, "value": document})


def swap(connection: Connection, kind: str, key: str, old: str | None, new: str) -> bool:
    """Stores a document only if the record is still `old`, or with None, absent. Returns whether it is stored."""
    if old is None:
        connection.execute(_ADD, {"kind": kind, "key": key, "value": new})
    else:
        connection.execute(records.update().filter_by(kind=kind, key=key, value=old).values(value=new))
    return bool(connection.scalar(select(records.c.value).filter_by(kind=kind, key=key)) == new)


def delete_all(connection: Connection, kind: str) -> None:
    connection.execute(records.delete().where(records.c.kind == kind))


def delete(connection: Connection, kind: str, key: str) -> None:
    connection.execute(records.delete().where(records.c.kind == kind, records.c.key == key))
