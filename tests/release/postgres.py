"""A release's PostgreSQL database. It has the rows of the released home, so the same files and facts go with it."""

import gzip
import subprocess

import psycopg
from sqlalchemy import select

from broker.store.database import schema, tables
from broker.store.opening import choose_database
from tests.release.releases import MADE_IN
from tests.support.postgres import shared_postgres

FILE = "postgres.sql.gz"
# Comments, and what only psql or a certain version of the server understands.
NO_STATEMENT = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")


def dump(home, folder):
    """The schema and the search index are made by this version's store."""
    url = shared_postgres().new_database()
    sqlite, postgres = choose_database(home, None), choose_database(home, url)
    with sqlite.engine.connect() as source, postgres.connect_writer() as target:
        schema.migrate(postgres, target)
        with target.begin():
            for table in tables.metadata.sorted_tables:
                if rows := source.execute(select(table)).mappings().all():
                    target.execute(table.insert(), rows)
            postgres.index(target, {row.id: row.folded for row in source.execute(select(tables.passages))})
    for database in (sqlite, postgres):
        database.engine.dispose()
    command = [shared_postgres().programs / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command).decode().split("\n")
    script = "".join(f"{line}\n" for line in lines if line and not line.startswith(NO_STATEMENT))
    (folder / FILE).write_bytes(gzip.compress(script.encode(), mtime=0))


def restore(release, root):
    """The URL of a new database, which speaks of the folders under `root`."""
    url = shared_postgres().new_database()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((release / FILE).read_bytes()).decode().replace(MADE_IN, str(root)))
    return url
