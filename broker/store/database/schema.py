"""Creates or migrates the database's schema. Alembic is large, so it is loaded only for a migration."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect, select

import migrations
from broker.errors import StartupError, StoreUnavailableError
from broker.store.database.base import Database
from broker.store.database.tables import metadata

HISTORY = Path(migrations.__file__).parent

version = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def revisions(history: Path) -> list[str]:
    """Lists the revisions, oldest first. A migration's file name starts with its revision."""
    return sorted(file.name.partition("_")[0] for file in history.glob("versions/[0-9]*.py"))


def revision_of(connection: Connection) -> str | None:
    """Returns the database's revision, or None if it is still empty."""
    with connection.begin():
        return connection.scalar(select(version)) if inspect(connection).has_table(version.name) else None


def require_known(database: Database, revision: str | None, history: Path = HISTORY) -> None:
    if revision is not None and revision not in revisions(history):
        raise StartupError(f"{database.name} is from a newer release (schema {revision}). Upgrade Moorage to open it.")


def migrate(database: Database, connection: Connection, history: Path = HISTORY) -> None:
    known, current = revisions(history), revision_of(connection)
    require_known(database, current, history)
    database.prepare(connection)
    if current is None:
        with connection.begin():
            metadata.create_all(connection, checkfirst=False)
            database.create_index(connection)
            version.create(connection)
            connection.execute(version.insert().values(version_num=known[-1]))
    elif current != known[-1]:
        database.back_up_before_migration(current)
        upgrade(connection, history)
        with suppress(StoreUnavailableError):  # The disk may be too full. Freeing space tries again.
            database.allow_shrinking(connection)


def upgrade(connection: Connection, history: Path) -> None:
    """Runs the missing migrations, all in one transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(history).replace("%", "%%"))
    with connection.begin():
        command.upgrade(config, "head")
