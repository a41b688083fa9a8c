"""Finds the sub-agents whose parent is on another machine, or has been deleted there."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from broker.store.database.tables import sessions
from broker.store.ownership import is_own, owner_of


@dataclass(frozen=True)
class Relative:
    id: str
    machine: str
    seq: int
    unfinished: bool


@dataclass(frozen=True)
class SplitPair:
    parent: Relative
    child: Relative


def split_pairs(connection: Connection, limit: int) -> list[SplitPair]:
    """Returns the parents and children of which only one is here: the unfinished ones, then the latest."""
    parent, child, here = sessions.alias(), sessions.alias(), owner_of(connection).name
    query = (
        select(*(table.c[name] for table in (parent, child) for name in Relative.__annotations__))
        .join_from(child, parent, parent.c.id == child.c.parent)
        .where((parent.c.machine == here) != (child.c.machine == here))
        .order_by(child.c.unfinished.desc(), func.greatest(parent.c.active_at, child.c.active_at).desc())
    )
    return [SplitPair(Relative(*row[:4]), Relative(*row[4:])) for row in connection.execute(query.limit(limit))]


def orphans(connection: Connection, limit: int) -> list[str]:
    """Returns this machine's sub-agents whose parent no longer exists."""
    parent = sessions.alias()
    is_orphan = sessions.c.parent.is_not(None) & ~select(parent).where(parent.c.id == sessions.c.parent).exists()
    return list(connection.scalars(select(sessions.c.id).where(is_orphan, is_own(connection)).limit(limit)))
