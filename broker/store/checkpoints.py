"""Stores each workspace's latest checkpoint, and which session changed which file."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, bindparam, select, true

from broker.protocol.file_change import FileChange, FileVersion
from broker.store import records
from broker.store.database.tables import file_changes, sessions, upsert, workspaces
from broker.store.ownership import is_own, owner_of

NO_WRITERS = "[]"
RELEASED = ""
"""Stands for the checkpoint of a workspace whose files need not be kept until it is next captured."""
OF_COMMANDS = ("command", "shared", "unclear")

_PUT = upsert(workspaces)
_GET = select(workspaces).where(
    workspaces.c.workspace == bindparam("workspace"), workspaces.c.machine == bindparam("machine")
)
_PLACE = select(sessions.c.workspace, sessions.c.parent).where(sessions.c.id == bindparam("id"))


@dataclass(frozen=True)
class WorkspaceRecord:
    workspace: str
    project: str
    """The name of the repository that holds its files' contents."""
    checkpoint: str | None = None
    """The latest one, as JSON; None if the last attempt failed."""
    writers: str = NO_WRITERS
    """The calls, jobs and turns that may have changed files since then, as JSON."""


def get(connection: Connection, workspace: str) -> WorkspaceRecord | None:
    row = connection.execute(_GET, {"workspace": workspace, "machine": _machine(connection)}).first()
    return _record(row) if row else None


def add_unless_known(connection: Connection, record: WorkspaceRecord) -> None:
    if get(connection, record.workspace) is None:
        _put(connection, record)


def save(connection: Connection, record: WorkspaceRecord, changes: Sequence[tuple[str, FileChange]]) -> None:
    _put(connection, record)
    _add_all(connection, changes)


def with_writers(connection: Connection) -> list[WorkspaceRecord]:
    return _where(connection, workspaces.c.writers != NO_WRITERS)


def mask_commands(connection: Connection, mask: Callable[[str], str]) -> None:
    for record in with_writers(connection):
        writers = [each | {"command": mask(each.get("command", ""))} for each in json.loads(record.writers)]
        _put(connection, replace(record, writers=json.dumps(writers)))


def of_project(connection: Connection, project: str) -> list[WorkspaceRecord]:
    return _where(connection, workspaces.c.project == project)


def unused_projects(connection: Connection) -> list[str]:
    """Lists the projects that have a workspace in which no session is left."""
    return list(connection.scalars(select(workspaces.c.project).where(_is_unused(connection)).distinct()))


def delete_unused(connection: Connection, project: str) -> None:
    connection.execute(workspaces.delete().where(workspaces.c.project == project, _is_unused(connection)))


def add_changes(connection: Connection, session: str, changes: Sequence[FileChange]) -> None:
    _add_all(connection, [(session, change) for change in changes])


def begin_write(connection: Connection, id: str, note: str, session: str, changes: Sequence[FileChange]) -> None:
    records.put(connection, records.PENDING_WRITE, id, note)
    add_changes(connection, session, changes)


def end_write(connection: Connection, id: str, session: str, changes: Sequence[FileChange]) -> None:
    if records.get(connection, records.PENDING_WRITE, id):
        records.delete(connection, records.PENDING_WRITE, id)
        add_changes(connection, session, changes)


def _add_all(connection: Connection, changes: Sequence[tuple[str, FileChange]]) -> None:
    """Records file changes for their sessions and those above them. A deleted session gets none, and a gap once."""
    lines = {session: list(_line_of(connection, session)) for session in {session for session, _ in changes}}
    unique: dict[object, tuple[str, FileChange]] = {}
    for place, (session, change) in enumerate(changes):
        for owner in lines[session]:
            own = change if owner.seq is None else _for_ancestor(change, lines[session][0], owner)
            # A change that several sessions of one tree may have made is one change for the session above them.
            key = (owner.id, own.path, own.old, own.new) if own.kind in OF_COMMANDS else (owner.id, place)
            if key not in unique or unique[key][1].kind == "unclear":
                unique[key] = owner.id, own
    if rows := [_row(id, change) for id, change in unique.values() if not _is_known_gap(connection, id, change)]:
        connection.execute(file_changes.insert(), rows)


class _Owner(NamedTuple):
    id: str
    workspace: str
    seq: int | None
    """Where the turn began in which it gave the work to its child."""


def _line_of(connection: Connection, session: str | None) -> Iterator[_Owner]:
    """Yields a session, its parent and so on, as far as they are on this machine."""
    seq, place = None, _PLACE.where(is_own(connection))
    while session and (row := connection.execute(place, {"id": session}).first()):
        yield _Owner(session, row.workspace, seq)
        seq = row.parent and records.get(connection, records.PARENT_TURN, session)
        session = row.parent if seq else None


def _for_ancestor(change: FileChange, child: _Owner, ancestor: _Owner) -> FileChange:
    location = change.path and os.path.join(child.workspace, change.path)
    return replace(change, seq=ancestor.seq or 0, path=location.removeprefix(os.path.join(ancestor.workspace, "")))


def changes_of(connection: Connection, session: str, since: int, limit: int | None) -> list[FileChange]:
    query = select(file_changes).where(file_changes.c.session == session, file_changes.c.seq >= since)
    return [
        FileChange(row.seq, row.kind, os.fsdecode(row.path), _version(row.old), _version(row.new), row.note)
        for row in connection.execute(query.order_by(file_changes.c.id).limit(limit))
    ]


def replace_with_gaps(connection: Connection, session: str, note: str) -> None:
    """Forgets a session's changes, and leaves a gap in each turn that had some."""
    own = file_changes.c.session == session
    seqs = list(connection.scalars(select(file_changes.c.seq).where(own).distinct().order_by(file_changes.c.seq)))
    connection.execute(file_changes.delete().where(own))
    if seqs:
        connection.execute(file_changes.insert(), [_row(session, FileChange(seq, "gap", note=note)) for seq in seqs])


def release(connection: Connection, workspace: str) -> None:
    """Gives up a workspace's latest checkpoint, unless a writer's changes are to be found by it."""
    is_idle = (workspaces.c.workspace == workspace) & (workspaces.c.writers == NO_WRITERS)
    connection.execute(workspaces.update().where(is_idle, _is_here(connection)).values(checkpoint=RELEASED))


def all_records(connection: Connection) -> list[WorkspaceRecord]:
    return _where(connection, true())


def sessions_with_changes(connection: Connection) -> set[str]:
    return set(connection.scalars(select(file_changes.c.session).where(file_changes.c.kind != "gap").distinct()))


def needed_blobs(connection: Connection, project: str, without: Collection[str] = ()) -> dict[str, str]:
    """Returns every blob that a session of the project can go back to, with a path that had it, `without` some."""
    folders = select(workspaces.c.workspace).where(workspaces.c.project == project, _is_here(connection))
    members = select(sessions.c.id).where(sessions.c.workspace.in_(folders), is_own(connection))
    query = select(file_changes.c.session, file_changes.c.path, file_changes.c.old, file_changes.c.new)
    rows = connection.execute(query.where(file_changes.c.session.in_(members)))
    return {
        version.blob: os.fsdecode(path)
        for session, path, *sides in rows
        if session not in without
        for side in sides
        if (version := _version(side))
    }


def _where(connection: Connection, condition: Any) -> list[WorkspaceRecord]:
    return [_record(row) for row in connection.execute(select(workspaces).where(condition, _is_here(connection)))]


def _record(row: Row[Any]) -> WorkspaceRecord:
    return WorkspaceRecord(row.workspace, row.project, row.checkpoint, row.writers)


def _put(connection: Connection, record: WorkspaceRecord) -> None:
    connection.execute(_PUT, asdict(record) | {"machine": _machine(connection)})


def _machine(connection: Connection) -> str:
    return owner_of(connection).stored_name or ""


def _is_here(connection: Connection) -> ColumnElement[bool]:
    """Returns a condition on `workspaces`. Two machines can have different folders at the same path."""
    return workspaces.c.machine == _machine(connection)


def _is_unused(connection: Connection) -> ColumnElement[bool]:
    return _is_here(connection) & ~workspaces.c.workspace.in_(select(sessions.c.workspace).where(is_own(connection)))


def _is_known_gap(connection: Connection, session: str, change: FileChange) -> bool:
    same = (file_changes.c.session == session, file_changes.c.seq == change.seq, file_changes.c.kind == "gap")
    return change.kind == "gap" and connection.scalar(select(file_changes.c.id).where(*same).limit(1)) is not None


def _row(session: str, change: FileChange) -> dict[str, Any]:
    old, new = (f"{side.mode} {side.blob}" if side else None for side in (change.old, change.new))
    note = change.note.encode(errors="replace").decode()  # A branch's name may have stray bytes.
    path = os.fsencode(change.path)
    return {
        "session": session,
        "seq": change.seq,
        "kind": change.kind,
        "path": path,
        "old": old,
        "new": new,
        "note": note,
    }


def _version(text: str | None) -> FileVersion | None:
    return FileVersion(*text.split()) if text else None
