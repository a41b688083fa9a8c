import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from broker.errors import StoreUnavailableError
from broker.store import Store, erasing
from broker.store.database import sqlite
from broker.store.sessions import log as log_rows
from tests.support.logs import Log, said
from tests.support.waiting import eventually

on_sqlite = pytest.mark.parametrize("url", [None])


async def large_session(store, id):
    words = random.Random(id)
    return await Log.create(store, id, *(said(f"{id} {words.randbytes(4000).hex()}") for _ in range(40)))


async def found(store, word):
    return [session.id for session in (await store.search(word, limit=9)).sessions]


def on_disk(home):
    return sum(path.stat().st_size for path in home.glob("moorage.db*") if path.suffix != ".db-shm")


@on_sqlite
async def test_a_deletion_shrinks_the_file_without_a_rebuild(store, home, monkeypatch):
    monkeypatch.setattr(erasing, "SHRINK_DELAY_SECONDS", 0)
    monkeypatch.setattr(erasing, "QUIET_SECONDS", 3600)
    monkeypatch.setattr(sqlite, "PAGES_AT_ONCE", 16)
    await Log.create(store, "kept", said("axolotl"))
    await store.space.shrink()
    before = on_disk(home)
    await large_session(store, "large")
    assert on_disk(home) > before + 600_000
    await store.delete("large")
    await eventually(lambda: on_disk(home) < before + 30_000)
    assert await store.record(*erasing.MARK) and await found(store, "axolotl") == ["kept"]


async def test_a_deletion_that_is_cut_off_is_marked_for_the_next_start(store, sql, monkeypatch):
    await large_session(store, "large")
    delete_some, batches = log_rows.delete_some, []

    def only_once(connection, session):
        batches.append(session)
        if len(batches) == 2:
            raise StoreUnavailableError("Cut off.")
        return delete_some(connection, session)

    monkeypatch.setattr(log_rows, "DELETED_AT_ONCE", 100_000)
    monkeypatch.setattr(log_rows, "delete_some", only_once)
    with pytest.raises(StoreUnavailableError):
        await store.delete("large")
    assert await store.session("large") is None and await store.incomplete() == ["large"]
    await store.delete("large")
    assert sql("SELECT count(*) FROM events") == [(0,)] and not await store.incomplete()


@on_sqlite
async def test_rebuilds_do_not_pile_up_levels_in_the_index(store, home, monkeypatch):
    monkeypatch.setattr(sqlite, "MAX_INDEX_LEVELS", 4)
    for number in range(12):
        await Log.create(store, f"s{number}", said(f"axolotl{number:02}"))
        await store.erase_deleted()
        with closing(sqlite3.connect(home / sqlite.FILE)) as connection:
            assert 0 < sqlite._index_levels(connection) < 8
    assert [await found(store, f"axolotl{number:02}") for number in (0, 11)] == [["s0"], ["s11"]]


@on_sqlite
async def test_a_rebuild_that_gives_way_changes_nothing(store, sql):
    await Log.create(store, "a", *[said("axolotl")] * 2000)
    with pytest.raises(StoreUnavailableError, match="interrupted"):
        await store._writer.write(lambda it: store._database.rebuild(it, lambda: True), in_transaction=False)
    await Log.create(store, "b", said("axolotl"))
    assert sorted(await found(store, "axolotl")) == ["a", "b"] and sql("PRAGMA integrity_check") == [("ok",)]


@on_sqlite
async def test_a_rebuild_does_not_begin_without_room_and_a_failed_one_gives_its_room_back(store, home, monkeypatch):
    def fill_the_log(driver, _):
        driver.execute("CREATE TABLE filler AS SELECT zeroblob(1000000)")
        driver.execute("DROP TABLE filler")
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(sqlite, "_vacuum", fill_the_log)
    monkeypatch.setattr(sqlite, "shutil", SimpleNamespace(disk_usage=lambda _: disk))
    disk = SimpleNamespace(total=10**9, free=1000)
    with pytest.raises(StoreUnavailableError, match="free on disk"):
        await store.erase_deleted()
    disk.free = disk.total

    async def fails_and_leaves_no_log():  # A reader may be in the way of one attempt.
        with pytest.raises(StoreUnavailableError, match="disk is full"):
            await store.erase_deleted()
        return not (home / f"{sqlite.FILE}-wal").stat().st_size

    await eventually(fails_and_leaves_no_log)
    assert await store.record(*erasing.MARK)


@on_sqlite
async def test_a_migration_lets_an_old_file_shrink_and_keeps_two_copies(home, sql):
    await (await Store.open(home, None)).close()
    with closing(sqlite3.connect(home / sqlite.FILE)) as connection:
        connection.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    database = sqlite.SQLite(home)
    for revision in "123":
        database.back_up_before_migration(revision)
    with database.connect_writer() as connection:
        database.allow_shrinking(connection)
    database.engine.dispose()
    assert sql("PRAGMA auto_vacuum") == [(2,)]
    assert len(copies := {path.name for path in home.glob(sqlite.COPIES)}) == 2 and "moorage.db.3.bak" in copies
