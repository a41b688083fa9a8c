"""Defines what the store needs of a database beyond common SQL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sqlalchemy import ColumnElement, Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from broker.errors import StartupError, StoreUnavailableError
from broker.store.database.tables import passages

READERS = 4
LAST_PASSAGE = select(func.coalesce(func.max(passages.c.id), 0))


class DatabaseSpace(NamedTuple):
    used: int
    spare: int
    """The bytes that `Database.shrink` would give back."""


class Database(Protocol):
    engine: Engine
    name: str
    """The file or the setting that a message should point to."""
    ping_seconds: float | None
    """How often an idle writer checks its connection."""

    def connect_writer(self) -> Connection:
        """Opens the one connection that writes. Raises DatabaseInUseError if another server has it."""

    def prepare(self, connection: Connection) -> None:
        """Applies the settings that change the database. Called once its schema is known to be one of ours."""

    def back_up_before_migration(self, revision: str) -> None:
        """Keeps a copy of the database, which is about to be migrated from `revision`."""

    def allow_shrinking(self, connection: Connection) -> None:
        """Rebuilds a file from 0.1.0, which cannot shrink, outside a transaction. Raises StoreUnavailableError."""

    def size(self, connection: Connection) -> int:
        """Returns about how many bytes `rebuild` would have to write."""

    def space(self, connection: Connection) -> DatabaseSpace:
        """Returns what the database's files take on their disk."""

    def shrink(self, connection: Connection, is_first_step: bool) -> bool:
        """Takes a short step in giving unused space back. Returns whether more follow. Called outside a transaction."""

    def rebuild(self, connection: Connection, gives_way: Callable[[], bool] | None = None) -> None:
        """Writes the database's files anew, without what was deleted. Called outside a transaction.

        Once `gives_way` returns true, it may stop with a StoreUnavailableError.
        """

    def create_index(self, connection: Connection) -> None:
        """Creates `passage_index`, which has a different form on each database."""

    def new_passage_ids(self, connection: Connection, count: int) -> Sequence[int]:
        """Returns ids that no passage has, in rising order."""

    def index(self, connection: Connection, folded: Mapping[int, str]) -> None:
        """Adds passages, by id, to the index."""

    def unindex(self, connection: Connection, folded: Mapping[int, str]) -> None: ...

    def may_contain(self, term: str) -> ColumnElement[bool]:
        """Returns a condition on `passages` that uses the index. It admits all matches, and some others."""

    def position(self, term: str) -> ColumnElement[Any]:
        """Returns an expression for where a passage has the term, counting from 1; 0 if it hasn't."""


class DatabaseInUseError(StoreUnavailableError):
    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message or "Another Moorage server is using this database. Stop it, or change MOORAGE_DATABASE_URL."
        )


class StillReadError(StoreUnavailableError):
    def __init__(self) -> None:
        super().__init__("A backup or another program is still reading the database as it was.")


def first_line_of(error: Exception) -> str:
    """Returns the first line of the driver's message, without the statement and its values."""
    return str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0].rstrip(".")


def as_startup_error(database: Database, error: Exception) -> StartupError:
    return StartupError(f"{database.name} cannot be opened: {first_line_of(error)}.")


def as_unavailable_error(error: SQLAlchemyError) -> StoreUnavailableError:
    return StoreUnavailableError(f"The database is unavailable: {first_line_of(error)}.")


def is_disconnect(error: Exception) -> bool:
    return isinstance(error, DBAPIError) and error.connection_invalidated


def after_the_last_passage(connection: Connection, count: int) -> range:
    """Returns new ids for a database that has one writer."""
    first = connection.execute(LAST_PASSAGE).scalar_one() + 1
    return range(first, first + count)


def trigrams(term: str) -> list[str]:
    return sorted({term[start : start + 3] for start in range(len(term) - 2)})
