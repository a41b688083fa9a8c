"""The copy that an upgrade leaves loses what is purged or deleted, and stays a way back."""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from unittest.mock import Mock

import pytest

from broker.purge.events import EventRewriter
from broker.purge.text import PurgedText
from broker.store import Store, erasing, records
from broker.store.database import sqlite
from broker.store.old_copies import OldCopies
from tests.release.releases import CHECKOUT
from tests.support.waiting import eventually
from tools.common import durable

KETTLE, TITLE = "933i0rfaq2vn6bmg", "Cold kettle"


def released_database(path):
    with tarfile.open(CHECKOUT / "tests/release/0.1.0/home.tar.gz") as archive:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(archive.extractfile("home/moorage.db").read())


@pytest.fixture
def copy(home):
    """Where the copy will be, once a store has upgraded the home."""
    released_database(home / sqlite.FILE)
    return home / "moorage.db.0001.bak"


def rows(path, query):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(query).fetchall()


def holds(path, text):
    """Looks for a text as it is and as search folds it, and for what removed passages have left in the index."""
    in_index = rows(path, "SELECT 1 FROM passage_index_postings WHERE doc NOT IN (SELECT id FROM passages)")
    return any(it.encode() in path.read_bytes() for it in (text, text.lower().replace("ü", "u"))) or bool(in_index)


async def go_back(copy, home):
    home.mkdir()
    shutil.copy(copy, home / sqlite.FILE)
    assert rows(copy, "SELECT * FROM alembic_version") == [("0001",)]
    return await Store.open(home, None)


@pytest.mark.parametrize("purged", ["Cold kettle", "for Zürich"])
async def test_a_purge_rewrites_the_copy_and_keeps_its_sessions(copy, home, tmp_path, purged):
    store, text = await Store.open(home, None), PurgedText(purged)
    events = rows(copy, "SELECT session, seq, type FROM events")
    assert holds(copy, purged)
    assert store.old_copies.purge(text, EventRewriter(text), ()) == []
    await store.close()
    assert not holds(copy, purged)
    assert rows(copy, "SELECT session, seq, type FROM events") == events
    assert [path.name for path in home.glob("*.bak*")] == [copy.name] and copy.stat().st_mode & 0o777 == 0o600
    store = await go_back(copy, tmp_path / "back")
    assert all([await store.load(id) for id in await store.heads()])
    assert (await store.search("load tidy", limit=9)).sessions
    await store.close()


async def test_a_deletion_reaches_the_copy_also_after_a_failure_and_a_restart(copy, home, monkeypatch):
    store = await Store.open(home, None)
    others = rows(copy, f"SELECT * FROM events WHERE session != '{KETTLE}'")
    before = copy.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(durable, "publish", Mock(side_effect=OSError("No space left on device")))
        await store.delete(KETTLE)
        await store.erase_deleted_soon()
        await store.close()
    assert copy.read_bytes() == before and holds(copy, TITLE)

    monkeypatch.setattr(erasing, "QUIET_SECONDS", 0)
    store = await Store.open(home, None)

    async def is_done():
        return not await store.records(records.IN_OLD_COPIES)

    await eventually(is_done)
    await store.close()
    assert not holds(copy, TITLE) and KETTLE.encode() not in copy.read_bytes()
    assert rows(copy, "SELECT * FROM events") == others


async def test_a_deletion_on_another_machine_reaches_the_copy(copy, home):
    store = await Store.open(home, None)
    await store.elsewhere.mark_removed(KETTLE)
    await store.erase_deleted_soon()
    await store.close()
    assert not holds(copy, TITLE)


async def test_a_purge_names_only_the_copies_where_the_text_may_stay(harness):
    await harness.start()
    released_database(copy := harness.home / "moorage.db.0001.bak")
    (damaged := harness.home / "moorage.db.0002.bak").write_text(TITLE * 100)
    [kept] = (await harness.broker.purges.purge(TITLE)).kept
    assert str(damaged) in kept and damaged.read_text() == TITLE * 100 and TITLE.encode() not in copy.read_bytes()
    damaged.unlink()
    [kept] = (await harness.broker.purges.purge("moorage-release/workspace")).kept  # Paths stay.
    assert str(copy) in kept


async def test_what_a_kill_left_of_a_rewrite_goes_even_if_its_copy_has_been_deleted(copy, home):
    store = await Store.open(home, None)
    copy.rename(partial := home / f"{copy.name}.partial")
    await store.delete(KETTLE)
    await store.erase_deleted_soon()
    await store.close()
    assert not partial.exists()


def test_a_database_left_for_postgres_is_cleaned_with_its_log_unless_it_is_open(home, tmp_path):
    text, killed = PurgedText(TITLE), tmp_path / "killed"
    released_database(home / sqlite.FILE)
    with closing(sqlite3.connect(home / sqlite.FILE, isolation_level=None)) as server:
        server.execute("PRAGMA journal_mode = WAL")
        server.execute("INSERT INTO records (kind, key, value) VALUES ('note', 'last', 'true')")
        shutil.copytree(home, killed)
        assert OldCopies(home, is_postgres=True).purge(text, EventRewriter(text), ()) == [home / sqlite.FILE]
    (killed / f"{sqlite.FILE}.partial").write_text(TITLE)
    assert OldCopies(killed, is_postgres=True).purge(text, EventRewriter(text), ()) == []
    [left] = killed.iterdir()
    assert not holds(left, TITLE) and rows(left, "SELECT key FROM records WHERE kind = 'note'") == [("last",)]
