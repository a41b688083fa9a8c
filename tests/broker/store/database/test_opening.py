import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError

from broker.errors import StartupError
from broker.store import Store
from broker.store.database import schema, tables
from broker.store.opening import choose_database
from broker.store.sessions import drafts
from tests.support.logs import Log, answer, said
from tests.support.postgres import PASSWORD

NEXT_MIGRATION = """
from alembic import op
revision, down_revision = "9000", "{head}"
def upgrade():
    op.execute("ALTER TABLE sessions ADD COLUMN colour text")
    op.execute("{then}")
"""


async def refusal(home, url):
    with pytest.raises(StartupError) as error:
        await Store.open(home, url)
    assert "\n" not in str(error.value) and PASSWORD not in str(error.value)
    return str(error.value)


async def used_once(home, url):
    store = await Store.open(home, url)
    await Log.create(store, "a", said("hello"))
    await store.close()


@contextmanager
def connected(home, url):
    home.mkdir(exist_ok=True)
    database = choose_database(home, url)
    with database.connect_writer() as connection:
        yield database, connection
    database.engine.dispose()


def open_in_child(home, url, *, before="", after=""):
    program = f"""
import asyncio, pathlib, sys
from broker.store import Store
{before}
asyncio.run(Store.open(pathlib.Path({str(home)!r}), {url!r}))
{after}
"""
    root = schema.HISTORY.parent
    return subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)


def next_release(folder, then):
    history = shutil.copytree(schema.HISTORY, folder / "100% migrations")
    head = schema.revisions(history)[-1]
    (history / "versions/9000_colour.py").write_text(NEXT_MIGRATION.format(head=head, then=then))
    return history, head


async def test_a_second_server_on_the_same_home_is_refused(store, home, url):
    assert f"already running on {home}" in await refusal(home, url)
    await Log.create(store, "a")


async def test_a_second_server_on_the_same_database_is_refused(tmp_path, postgres_url):
    first = await Store.open(tmp_path / "one", postgres_url)
    assert "Another Moorage server is using this database" in await refusal(tmp_path / "two", postgres_url)
    await first.close()
    await used_once(tmp_path / "two", postgres_url)


async def test_a_start_needs_no_alembic_and_a_kill_frees_the_locks(home, url):
    report = "print({'alembic', 'sqlalchemy.orm'} & set(sys.modules), flush=True); import os; os.kill(os.getpid(), 9)"
    for _ in ("new", "existing"):
        child = open_in_child(home, url, after=report)
        assert (child.stdout, child.returncode) == ("set()\n", -9), child.stderr


async def test_files_are_private(store, home):
    await Log.create(store, "a")
    assert home.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in home.iterdir()} == {0o600}


async def test_a_home_may_have_any_name(tmp_path):
    home = tmp_path / "my höme?#%20"
    await used_once(home, None)
    assert (home / "moorage.db").stat().st_size > 0


async def test_a_home_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    for home in (tmp_path / "file", tmp_path / "file/home"):
        message = await refusal(home, None)
        assert f"Cannot write to {home}" in message and "MOORAGE_HOME" in message


@pytest.mark.parametrize("damage", [lambda data: b"my notes\n" * 100, lambda data: data[:5000]])
async def test_a_corrupt_file_is_named_and_left_alone(home, damage):
    await used_once(home, None)
    file = home / "moorage.db"
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert f"{file} cannot be opened" in await refusal(home, None)
    assert file.read_bytes() == damaged


async def test_a_database_from_a_newer_release_is_refused_untouched(home, url, sql):
    await used_once(home, url)
    sql("UPDATE alembic_version SET version_num = '9000'")
    before = {file: file.read_bytes() for file in home.glob("*.db*")}
    assert "newer release" in await refusal(home, url)
    assert {file: file.read_bytes() for file in home.glob("*.db*")} == before
    assert sql("SELECT * FROM alembic_version") == [("9000",)]


async def test_the_migrations_match_the_tables(home, url, sql):
    def index_definition():
        if url:
            columns = "SELECT column_name, udt_name FROM information_schema.columns WHERE table_name = 'passage_index'"
            return sql(f"{columns} UNION SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = 'public'")
        return sql("SELECT name, sql FROM sqlite_master WHERE name LIKE 'passage_index%' OR sql LIKE '%WITHOUT ROWID%'")

    with connected(home, url) as (_, connection):
        schema.upgrade(connection, schema.HISTORY)
        options = {"include_name": lambda name, *_: not (name or "").startswith("passage_index")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
    migrated = sorted(index_definition()), sql("SELECT * FROM alembic_version")
    await used_once(home, url)

    if url:
        sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION moorage")
    else:
        os.remove(home / "moorage.db")
    await used_once(home, url)
    assert (sorted(index_definition()), sql("SELECT * FROM alembic_version")) == migrated


async def test_an_older_database_is_migrated_and_sqlite_is_copied_first(home, url, sql, tmp_path):
    await used_once(home, url)
    history, head = next_release(tmp_path, "UPDATE sessions SET colour = 'green'")
    with connected(home, url) as (database, connection):
        schema.migrate(database, connection, history)
    assert sql("SELECT id, colour, version_num FROM sessions, alembic_version") == [("a", "green", "9000")]
    if not url:
        copy = home / f"moorage.db.{head}.bak"
        assert copy.stat().st_mode & 0o777 == 0o600
        with closing(sqlite3.connect(copy)) as old:
            assert old.execute("SELECT id, version_num FROM sessions, alembic_version").fetchall() == [("a", head)]


def test_a_draft_that_was_stored_whole_outlives_the_migration_to_parts(home, url, sql, tmp_path):
    earlier = shutil.copytree(
        schema.HISTORY, tmp_path / "earlier", ignore=shutil.ignore_patterns("000[2-9]*", "00[1-9]*")
    )
    with connected(home, url) as (_, connection):
        schema.upgrade(connection, earlier)
        sql(f"INSERT INTO drafts VALUES ('a', '{answer('Half').model_dump_json()}')")
        schema.upgrade(connection, schema.HISTORY)
        assert drafts.read(connection, "a") == answer("Half")


async def test_a_migration_that_fails_changes_nothing(home, url, sql, tmp_path):
    await used_once(home, url)
    before = sql("SELECT * FROM sessions, alembic_version")
    history, _ = next_release(tmp_path, "UPDATE missing SET x = 1")
    with connected(home, url) as (database, connection), pytest.raises(DBAPIError):
        schema.migrate(database, connection, history)
    assert sql("SELECT * FROM sessions, alembic_version") == before


async def test_the_short_scheme_works_too(home, postgres_url):
    await used_once(home, postgres_url.replace("postgresql://", "postgres://"))


@pytest.mark.parametrize(
    "bad",
    [
        "{}",
        "mysql://me:{}@/db",
        "postgresql://me:{}@:port/db",
        "postgresql://me:a@{}@/db",
        "postgres://me:{}@/db?port=x",
    ],
)
async def test_a_malformed_url_is_refused_without_its_password(home, bad):
    assert "MOORAGE_DATABASE_URL must look like" in await refusal(home, bad.format(PASSWORD))


async def test_a_database_that_cannot_be_used_says_why(home, postgres, postgres_url, tmp_path):
    causes = {
        postgres_url.replace(PASSWORD, PASSWORD + "x"): "password authentication failed",
        postgres_url.replace("/test_", "/absent_"): "does not exist",
        postgres_url.replace(str(postgres.folder), "/tmp/" + tmp_path.name): "No such file",
        postgres_url + "&colour=green": "colour",
        postgres.new_database("LATIN1"): "encoding LATIN1",
    }
    for url, cause in causes.items():
        message = await refusal(home, url)
        assert "MOORAGE_DATABASE_URL" in message and cause in message


async def test_a_database_without_an_encoding_holds_and_finds_any_text(home, postgres):
    store = await Store.open(home, postgres.new_database("SQL_ASCII"))
    await Log.create(store, "a", *[said("filler")] * 400, said("数据库 Zürich"))
    assert (await store.search("据 zuri", limit=1)).hits["a"].match == "Züri"
    await store.close()


def test_a_missing_driver_names_the_extra(home, postgres_url):
    child = open_in_child(home, postgres_url, before="sys.modules['psycopg'] = None")
    assert "StartupError" in child.stderr and "moorage[postgres]" in child.stderr


@pytest.mark.parametrize("loss", ["emptied", "deleted"])
async def test_a_lost_database_beside_the_folders_of_sessions_is_refused(home, loss):
    (home / "sessions/a").mkdir(parents=True)
    if loss == "emptied":
        (home / "moorage.db").touch()
    with pytest.raises(StartupError, match=r"missing or empty.*moorage restore"):
        await Store.open(home, None)


def test_sqlite_syncs_through_the_disk_s_own_cache(home):
    home.mkdir()
    database = choose_database(home, None)
    with database.connect_writer() as connection:
        pragmas = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("synchronous", "fullfsync")]
    database.engine.dispose()
    assert pragmas == [2, 1]
