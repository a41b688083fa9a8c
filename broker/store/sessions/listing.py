"""Lists sessions from their summary rows, without reading their logs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, false, func, select, tuple_

from broker.errors import RequestError
from broker.protocol.events import Session
from broker.state.session import EPOCH
from broker.store import machines
from broker.store.database.tables import MILLISECOND, sessions
from broker.store.ownership import is_own, machine_named, owner_of

_SUMMARY = (sessions.c.summary, sessions.c.machine)
_CURSOR = re.compile(r"([0-9]{1,14})\.(.+)")


@dataclass(frozen=True)
class Hit:
    """A search snippet, and the seq of the event that it is from. A match in the title has seq 1."""

    seq: int
    before: str
    match: str
    after: str


@dataclass(frozen=True)
class SessionPage:
    sessions: list[Session]
    next: str | None
    hits: dict[str, Hit] = field(default_factory=dict)


def page(
    connection: Connection,
    conditions: Sequence[ColumnElement[bool]],
    *,
    limit: int,
    cursor: str | None,
    workspace: str | None,
) -> SessionPage:
    """Returns a page of sessions, most recently active first. A cursor stays valid while sessions come and go."""
    query = select(sessions.c.active_at, sessions.c.id, *_SUMMARY)
    if workspace is not None:
        query = query.where((sessions.c.project == workspace) | (sessions.c.workspace == workspace))
    if cursor:
        query = query.where(tuple_(sessions.c.active_at, sessions.c.id) < _parse_cursor(cursor))
    query = query.where(*conditions).order_by(sessions.c.active_at.desc(), sessions.c.id.desc())
    rows = connection.execute(query.limit(limit + 1)).all()
    shown = _listed(connection, rows[:limit])
    return SessionPage(shown, _cursor(shown[-1]) if shown and len(rows) > limit else None)


def _cursor(last: Session) -> str:
    return f"{(last.active_at - EPOCH) // MILLISECOND}.{last.id}"


def _parse_cursor(cursor: str) -> tuple[datetime, str]:
    parts = _CURSOR.fullmatch(cursor)
    if not parts:
        raise RequestError("bad_cursor", "The cursor must be the `next` of an earlier page.")
    return EPOCH + int(parts[1]) * MILLISECOND, parts[2]


def filters_for(archived: bool, pinned: bool | None, parent: str | None) -> list[ColumnElement[bool]]:
    pins = [] if pinned is None else [sessions.c.pinned == pinned]
    return [sessions.c.archived == archived, sessions.c.parent == parent, *pins]


@cache  # Building it takes longer than running it.
def without_old_runs(kept: int) -> ColumnElement[bool]:
    """Leaves out all but the newest runs of each schedule and webhook, unless they are unfinished."""
    other = sessions.alias()
    siblings = select(other.c.id).where(other.c.started_by == sessions.c.started_by, other.c.archived == false())
    newest = siblings.order_by(other.c.active_at.desc()).limit(kept).correlate(sessions)
    return sessions.c.started_by.is_(None) | sessions.c.unfinished | sessions.c.id.in_(newest)


def children(connection: Connection, parent: str) -> list[str]:
    return list(connection.scalars(select(sessions.c.id).where(sessions.c.parent == parent)))


def one(connection: Connection, session: str) -> Session | None:
    row = connection.execute(select(*_SUMMARY).where(sessions.c.id == session)).first()
    return _session(connection, row.summary, row.machine) if row else None


def _session(connection: Connection, summary: str, machine: str | None) -> Session:
    return Session.model_validate_json(summary).model_copy(update={"machine": machine_named(connection, machine)})


def _listed(connection: Connection, rows: Sequence[Row[*tuple[Any, ...]]]) -> list[Session]:
    """Returns the sessions of some rows, and marks those whose machine is away."""
    found, owner = [_session(connection, row.summary, row.machine) for row in rows], owner_of(connection)
    if not owner.is_in_cluster:
        return found
    online = {owner.name, *(it.name for it in machines.all_machines(connection) if it.online)}
    return [it if it.machine in online else it.model_copy(update={"is_away": True}) for it in found]


def workspaces(connection: Connection, limit: int, everywhere: bool) -> list[str]:
    query = select(sessions.c.project).group_by(sessions.c.project).order_by(func.max(sessions.c.active_at).desc())
    return list(connection.scalars((query if everywhere else query.where(is_own(connection))).limit(limit)))


def under(connection: Connection, folder: str) -> list[Session]:
    is_inside = (sessions.c.workspace == folder) | sessions.c.workspace.startswith(f"{folder}/", autoescape=True)
    query = select(*_SUMMARY).where(is_inside, is_own(connection)).order_by(sessions.c.active_at.desc())
    return [_session(connection, row.summary, row.machine) for row in connection.execute(query)]


def unfinished(connection: Connection) -> list[str]:
    query = select(sessions.c.id).where(sessions.c.unfinished, is_own(connection))
    return list(connection.scalars(query.order_by(sessions.c.active_at)))


def heads_elsewhere(connection: Connection, limit: int) -> dict[str, int]:
    """Returns the last seqs of the other machines' most recently active sessions that are in the list."""
    query = select(sessions.c.id, sessions.c.seq).where(sessions.c.parent.is_(None), ~is_own(connection))
    return {row.id: row.seq for row in connection.execute(query.order_by(sessions.c.active_at.desc()).limit(limit))}


def asking_elsewhere(connection: Connection, limit: int) -> dict[str, tuple[int, int]]:
    """Returns the other machines' sessions that have open questions, each with how many and with its last seq."""
    query = select(sessions.c.id, sessions.c.questions, sessions.c.seq).order_by(sessions.c.active_at).limit(limit)
    rows = connection.execute(query.where(sessions.c.questions > 0, ~is_own(connection)))
    return {id: (questions, seq) for id, questions, seq in rows}


def with_heads(connection: Connection, ids: Sequence[str]) -> list[tuple[Session, int]]:
    rows = connection.execute(select(sessions.c.seq, *_SUMMARY).where(sessions.c.id.in_(ids))).all()
    return list(zip(_listed(connection, rows), (row.seq for row in rows), strict=True))


def archived_before(connection: Connection, moment: datetime, limit: int, session: str | None = None) -> list[str]:
    old = sessions.c.archived & sessions.c.parent.is_(None) & ~sessions.c.unfinished & (sessions.c.archived_at < moment)
    query = select(sessions.c.id).where(old, sessions.c.active_at < moment, is_own(connection))
    if session:
        query = query.where(sessions.c.id == session)
    return list(connection.scalars(query.order_by(sessions.c.active_at).limit(limit)))


def mark_failed(connection: Connection, session: str) -> None:
    if known := one(connection, session):
        summary = known.model_copy(update={"status": "idle", "outcome": "error", "running_jobs": 0, "unread": True})
        connection.execute(sessions.update().where(sessions.c.id == session).values(summary=summary.model_dump_json()))
