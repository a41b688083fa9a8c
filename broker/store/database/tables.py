"""Defines the tables, which are the same on both databases. A change here needs a migration."""

from datetime import datetime, timedelta

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TextClause,
    TypeDecorator,
    bindparam,
    text,
)

from broker.state.session import EPOCH
from tools.common.text import valid

MILLISECOND = timedelta(milliseconds=1)


class UtcDateTime(TypeDecorator[datetime]):
    """A time as milliseconds since 1970, which no time zone setting can shift."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - EPOCH) // MILLISECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else EPOCH + value * MILLISECOND


class KeyColumn(TypeDecorator[str]):
    """Text that is looked up with values from requests. It replaces characters that a driver cannot send."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and valid(value)


metadata = MetaData()

events = Table(
    "events",
    metadata,
    Column("session", KeyColumn, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("at", UtcDateTime, nullable=False),
    Column("type", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("data", Text, nullable=False),
    Index("events_by_type", "session", "type", "seq", "size"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", KeyColumn, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("workspace", KeyColumn, nullable=False),
    Column("active_at", UtcDateTime, nullable=False),
    Column("pinned", Boolean, nullable=False),
    Column("archived", Boolean, nullable=False),
    Column("archived_at", UtcDateTime),
    Column("unfinished", Boolean, nullable=False),
    Column("summary", Text, nullable=False),
    Column("parent", KeyColumn),
    Column("project", KeyColumn),
    Column("machine", KeyColumn),
    Column("questions", Integer, nullable=False, server_default="0"),
    Column("started_by", KeyColumn),
    Index("sessions_by_trigger", "started_by", "archived", "active_at"),
    Index("sessions_by_activity", "active_at", "id"),
    Index("sessions_by_parent", "parent"),
    Index("sessions_by_questions", "questions"),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("session", KeyColumn, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("state", Text, nullable=False),
)

drafts = Table(
    "drafts",
    metadata,
    Column("session", KeyColumn, primary_key=True),
    Column("place", BigInteger, primary_key=True),
    Column("data", Text, nullable=False),
)

commands = Table(
    "commands",
    metadata,
    Column("session", KeyColumn, primary_key=True),
    Column("id", KeyColumn, primary_key=True),
    sqlite_with_rowid=False,
)

passages = Table(
    "passages",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("session", KeyColumn, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("start", Integer, nullable=False),
    Column("folded", Text, nullable=False),
    Column("live", Boolean, nullable=False),
    Index("passages_by_session", "session", "seq"),
)

days = Table(
    "days",
    metadata,
    Column("day", Text, primary_key=True),
    Column("spending", Text, nullable=False),
)

records = Table(
    "records",
    metadata,
    Column("kind", KeyColumn, primary_key=True),
    Column("key", KeyColumn, primary_key=True),
    Column("value", Text, nullable=False),
)

workspaces = Table(
    "workspaces",
    metadata,
    Column("workspace", KeyColumn, primary_key=True),
    Column("project", Text, nullable=False),
    Column("checkpoint", Text),
    Column("writers", Text, nullable=False),
    Column("machine", KeyColumn, primary_key=True, server_default=""),
)

file_changes = Table(
    "file_changes",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("session", KeyColumn, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("path", LargeBinary, nullable=False),
    Column("old", Text),
    Column("new", Text),
    Column("note", Text, nullable=False),
    Index("file_changes_by_session", "session", "seq"),
)

LEASE = timedelta(seconds=20)
"""A machine counts as online for so long after `seen_at`."""

machines = Table(
    "machines",
    metadata,
    Column("name", KeyColumn, primary_key=True),
    Column("home", Text, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("seen_at", UtcDateTime, nullable=False),
    Column("has_left", Boolean, nullable=False),
    Column("facts", Text, nullable=False),
)

waiting_commands = Table(
    "waiting_commands",
    metadata,
    Column("session", KeyColumn, primary_key=True),
    Column("id", KeyColumn, primary_key=True),
    Column("place", BigInteger, nullable=False),
    Column("command", Text, nullable=False),
    Column("is_taken", Boolean, nullable=False),
)


def upsert(table: Table) -> TextClause:
    """Inserts or replaces a whole row. Both databases spell this alike, but SQLAlchemy has no neutral form."""
    names = table.columns.keys()
    changes = ", ".join(f"{column.name} = excluded.{column.name}" for column in table.columns if not column.primary_key)
    return text(
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES (:{', :'.join(names)}) "
        f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) "
        + (f"DO UPDATE SET {changes}" if changes else "DO NOTHING")
    ).bindparams(*(bindparam(column.name, type_=column.type) for column in table.columns))
