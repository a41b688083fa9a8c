"""Stores the commands that wait for a session's machine. Any machine adds them, and only the owner takes them.

A command that is taken stays until the log has it, and can no longer be withdrawn.
"""

import json
from collections.abc import Callable

from sqlalchemy import ColumnElement, Connection, exists, func, select

from broker.errors import ConflictError, NotFoundError
from broker.store.database.tables import commands, sessions, upsert
from broker.store.database.tables import waiting_commands as waiting
from broker.store.ownership import is_own
from broker.store.sessions import log

MAX_WAITING = 50

_IS_DONE = exists().where(commands.c.session == waiting.c.session, commands.c.id == waiting.c.id)


def add(connection: Connection, session: str, id: str, command: str, *, is_limited: bool) -> None:
    """Adds a command's JSON, unless its id is known. Raises RequestError."""
    if connection.scalar(select(sessions.c.id).filter_by(id=session).with_for_update()) is None:
        raise NotFoundError("There is no such session.")
    known = ids(connection, session)
    if id in known or log.knows_command(connection, session, id):
        return
    if len(known) >= (MAX_WAITING if is_limited else 2 * MAX_WAITING):
        raise ConflictError("queue_full", f"{MAX_WAITING} messages are waiting already. Withdraw one first.")
    last = connection.scalar(select(func.max(waiting.c.place)).filter_by(session=session)) or 0
    connection.execute(waiting.insert().values(session=session, id=id, place=last + 1, command=command, is_taken=False))


def ids(connection: Connection, session: str) -> list[str]:
    query = select(waiting.c.id).where(waiting.c.session == session, ~_IS_DONE)
    return list(connection.scalars(query.order_by(waiting.c.place)))


def of_session(connection: Connection, session: str) -> list[str]:
    """Returns the JSON of a session's commands, in order."""
    query = select(waiting.c.command).where(waiting.c.session == session, ~_IS_DONE)
    return list(connection.scalars(query.order_by(waiting.c.place)))


def own_sessions(connection: Connection) -> list[str]:
    """Returns this machine's sessions that have a row here."""
    query = select(waiting.c.session).join(sessions, sessions.c.id == waiting.c.session).where(is_own(connection))
    return list(connection.scalars(query.distinct()))


def take(connection: Connection, session: str, id: str) -> bool:
    """Marks a command as taken. Returns False if it has been withdrawn, or the session is no longer here."""
    mark = waiting.update().where(_is(session, id)).values(is_taken=True)
    return log.is_here(connection, session) and connection.execute(mark).rowcount == 1


def withdraw(connection: Connection, session: str, id: str, by: str) -> bool:
    """Removes a command that is not taken, for the command with the id `by`. Returns whether that has been done."""
    if connection.execute(waiting.delete().where(_is(session, id), ~waiting.c.is_taken, ~_IS_DONE)).rowcount:
        _mark_done(connection, session, [id, by])
    return log.knows_command(connection, session, by)


def take_all(connection: Connection, session: str) -> list[str]:
    """Removes a session's commands for good, and returns their JSON. The caller logs them in the same transaction."""
    connection.execute(waiting.update().filter_by(session=session).values(is_taken=True))
    found = of_session(connection, session)
    _mark_done(connection, session, ids(connection, session))
    remove_done(connection, session)
    return found


def remove_done(connection: Connection, session: str) -> None:
    connection.execute(waiting.delete().where(waiting.c.session == session, _IS_DONE))


def masked(command: str, mask: Callable[[str], str]) -> str:
    """Masks the texts in a command's JSON."""
    fields = json.loads(command)
    return json.dumps(fields | {name: mask(fields[name]) for name in ("text", "value", "reason") if fields.get(name)})


def mask_all(connection: Connection, mask: Callable[[str], str]) -> None:
    """Masks a purged text in all that waits, for any machine."""
    for row in connection.execute(select(waiting)).all():
        if (command := masked(row.command, mask)) != row.command:
            connection.execute(waiting.update().where(_is(row.session, row.id)).values(command=command))


def _mark_done(connection: Connection, session: str, done: list[str]) -> None:
    """Makes a command that is sent again do nothing."""
    for id in done:
        connection.execute(upsert(commands), {"session": session, "id": id})


def _is(session: str, id: str) -> ColumnElement[bool]:
    return (waiting.c.session == session) & (waiting.c.id == id)
