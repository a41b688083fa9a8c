"""Stores small JSON documents that belong to no log, by kind and key."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Delete, select, text

from broker.store.database.tables import records, sessions, upsert
from broker.store.ownership import is_own, owner_of

# The key of these kinds is a session's id, and they are deleted with that session.
INCOMPLETE, IMPORTED, OLD_CHECKPOINTS = "arriving", "imported", "old_checkpoints"
UNINDEXED, UNINDEXED_OUTPUTS = "unindexed", "unindexed_outputs"
PARENT_TURN = "parent_turn"
OF_A_SESSION = PARENT_TURN, INCOMPLETE, IMPORTED, OLD_CHECKPOINTS, UNINDEXED, UNINDEXED_OUTPUTS

# Each machine has records of these kinds for itself, and sees no other's.
ERASING, IN_OLD_COPIES, GIVEN_UP = "erasing", "in_old_copies", "given_up"
PENDING_WRITE = "pending_write"
OF_A_MACHINE = (
    *(INCOMPLETE, ERASING, IN_OLD_COPIES, GIVEN_UP, PENDING_WRITE),
    *("browser", "browser_tabs", "steel_sessions", "preview"),
)

FILES = "shared_file"
"""Each is a list: a tag, and a file's content in base64."""
REMOVALS = "removals"
"""In a cluster, a machine writes the key `KIND MACHINE` anew whenever it deletes a record of that kind."""

_PUT = upsert(records)
_ADD = text("INSERT INTO records (kind, key, value) VALUES (:kind, :key, :value) ON CONFLICT DO NOTHING")
_VERSIONS = text(
    "SELECT kind, md5(string_agg(xmin::text || ' ' || key, ' ' ORDER BY key, xmin::text)) FROM ("
    "SELECT kind, key, xmin FROM records WHERE kind = ANY(:kinds) UNION ALL "
    "SELECT split_part(key, ' ', 1), key, xmin FROM records WHERE kind = :removals) AS written GROUP BY kind"
)
_TAGS = text(
    "SELECT key, split_part(substr(value, 1, 80), '\"', 2) AS tag, octet_length(value) AS size FROM records "
    "WHERE kind = :kind"
)


def kind_on(machine: str | None, kind: str) -> str:
    """Returns the name under which a machine's records of a kind are stored."""
    return f"{kind}@{machine}" if machine and kind in OF_A_MACHINE else kind


def _stored(connection: Connection, kind: str) -> str:
    return kind_on(owner_of(connection).stored_name, kind)


def of_kind(connection: Connection, kind: str) -> dict[str, Any]:
    return {key: json.loads(document) for key, document in documents_of(connection, kind).items()}


def documents_of(connection: Connection, kind: str) -> dict[str, str]:
    kind = _stored(connection, kind)
    rows = connection.execute(select(records.c.key, records.c.value).where(records.c.kind == kind)).all()
    return {row.key: row.value for row in sorted(rows)}


def get(connection: Connection, kind: str, key: str) -> Any:
    """Returns a record's value, or None if there is no such record."""
    kind = _stored(connection, kind)
    return json.loads(connection.scalar(select(records.c.value).filter_by(kind=kind, key=key)) or "null")


def of_own_sessions(connection: Connection, kind: str, limit: int | None = None) -> dict[str, Any]:
    """Returns the records of a kind whose keys are the ids of this machine's sessions."""
    query = select(records.c.key, records.c.value).filter_by(kind=kind)
    if owner_of(connection).is_in_cluster:
        query = query.join(sessions, sessions.c.id == records.c.key).where(is_own(connection))
    return {key: json.loads(value) for key, value in connection.execute(query.limit(limit))}


def versions(connection: Connection, kinds: Sequence[str]) -> dict[str, str]:
    """Returns a text for each kind that has had records, which is new after any write to them. Only for PostgreSQL."""
    return {row.kind: row.md5 for row in connection.execute(_VERSIONS, {"kinds": kinds, "removals": REMOVALS})}


def tagged(connection: Connection, kind: str) -> dict[str, tuple[str, int]]:
    """Returns the first string and the size of each record, without reading the rest. Only for PostgreSQL."""
    return {row.key: (row.tag, row.size) for row in connection.execute(_TAGS, {"kind": kind})}


def first(connection: Connection, kind: str) -> tuple[str, Any] | None:
    """Returns the key and the value of any one of those."""
    return next(iter(of_own_sessions(connection, kind, 1).items()), None)


def kinds_where(connection: Connection, test: Callable[[str], bool]) -> list[str]:
    rows = connection.execute(select(records.c.kind, records.c.value).where(records.c.kind != FILES))
    return sorted({kind for kind, value in rows if test(json.dumps(json.loads(value), ensure_ascii=False))})


def put(connection: Connection, kind: str, key: str, document: str) -> None:
    connection.execute(_PUT, {"kind": _stored(connection, kind), "key": key, "value": document})


def swap(connection: Connection, kind: str, key: str, old: str | None, new: str | None) -> bool:
    """Replaces the record only if it is still `old`; None stands for no record. Returns whether it is now `new`."""
    stored = _stored(connection, kind)
    if new is None:
        _remove(connection, kind, records.delete().filter_by(kind=stored, key=key, value=old))
    elif old is None:
        connection.execute(_ADD, {"kind": stored, "key": key, "value": new})
    else:
        connection.execute(records.update().filter_by(kind=stored, key=key, value=old).values(value=new))
    return bool(connection.scalar(select(records.c.value).filter_by(kind=stored, key=key)) == new)


def delete_all(connection: Connection, kind: str) -> None:
    _remove(connection, kind, records.delete().filter_by(kind=kind))


def delete(connection: Connection, kind: str, key: str) -> None:
    _remove(connection, kind, records.delete().filter_by(kind=_stored(connection, kind), key=key))


def _remove(connection: Connection, kind: str, deletion: Delete) -> None:
    """Deletes records, and notes that: a record that came and went would otherwise leave the version as it was."""
    machine = owner_of(connection).stored_name
    if connection.execute(deletion).rowcount and machine and kind not in OF_A_SESSION + OF_A_MACHINE:
        put(connection, REMOVALS, f"{kind.partition(' ')[0]} {machine}", "null")


def hand_over(connection: Connection, kind: str, old: str | None, new: str | None) -> None:
    """Gives one machine's records of a kind to another, where they replace any with the same keys."""
    source, target = kind_on(old, kind), kind_on(new, kind)
    keys = list(connection.scalars(select(records.c.key).filter_by(kind=source)))
    connection.execute(records.delete().where(records.c.kind == target, records.c.key.in_(keys)))
    connection.execute(records.update().filter_by(kind=source).values(kind=target))
