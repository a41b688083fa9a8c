import asyncio
import os
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from broker import deletion
from broker.errors import ConflictError, StoreUnavailableError
from broker.protocol import events as e
from broker.state.folder import SessionFolder
from broker.store import backup, reserve
from broker.store.database import sqlite
from broker.store.home import RUN_LOCK, lock_run
from broker.store.sessions import log
from broker.workspaces.checkpoints import packing
from broker.workspaces.checkpoints.service import DISCARDED
from tests.support.harness import of
from tests.support.provider import Call, Say
from tests.support.waiting import eventually
from tools.common.folders import size_of

MB = 1_000_000


@pytest.fixture(autouse=True)
def packs_at_once(monkeypatch):
    monkeypatch.setattr(packing, "DELAY_SECONDS", 0)


def put(path, size=100_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.randbytes(size))
    return path


async def run(session, command):
    session.harness.provider.script(Call("bash", command=command), Say("Done."))
    entries = await session.ask("Go")
    await eventually(lambda: session.id not in session.harness.broker._sessions.runners)
    return entries


async def remove(harness, removal):
    plan = await harness.broker.storage.plan(removal, days=0)
    outcome = await harness.broker.storage.remove(removal, plan.before, [it.id for it in plan.sessions])
    assert not outcome.kept
    return plan


async def test_the_report_names_kinds_and_sessions_and_only_spare_files_go_unasked(harness):
    small, large = await harness.session(), await harness.session()
    home, storage = harness.home, harness.broker.storage
    needed = [
        put(SessionFolder(home, large.id).artifacts / "upload", MB),
        put(SessionFolder(home, small.id).temporary / "notes"),
        put(home / "chromium/Default/Cookies"),
        put(home / "moorage.db.0001.bak"),
        put(home / ".moorage-0123456789ab"),
    ]
    spare = [put(home / "chromium/Default/Code Cache/js", MB), put(home / ".moorage-ba9876543210")]
    os.utime(spare[1], (0, 0))
    report = await storage.report()
    assert [it.id for it in report.sessions] == [large.id, small.id] and report.spare > 1.1 * MB
    assert [round(report.kinds[it] / MB, 1) for it in ("artifacts", "temporary", "browser", "copies")] == [
        1,
        0.1,
        1.1,
        0.1,
    ]

    with backup.backup_lock(home), pytest.raises(ConflictError, match="backup"):
        await storage.free_spare()
    await asyncio.gather(storage.free_spare(), storage.free_spare())
    assert [path.exists() for path in needed + spare] == [True] * 5 + [False] * 2
    assert (await remove(harness, "copies")).files == ["moorage.db.0001.bak"]
    await remove(harness, "browser")
    assert [it.id for it in (await remove(harness, "temporary")).sessions] == [small.id]
    assert [path.exists() for path in needed] == [True, False, False, False, True]


async def test_only_listed_sessions_that_are_still_unused_are_deleted(harness):
    gone, pinned, used, with_job, later = [await harness.session() for _ in range(5)]
    broker = harness.broker
    (locked := put(broker.folder(gone.id).temporary / "cache/module").parent).chmod(0o500)
    await with_job.send("shell", command="sleep 600")
    await with_job.until(e.JobStarted)
    for session in (gone, pinned, used, with_job):
        await broker.update(session.id, archived=True)
    plan = await broker.storage.plan("archived", days=0)
    ids = [it.id for it in plan.sessions]
    assert ids[0] == gone.id and set(ids) == {gone.id, pinned.id, used.id}
    assert not (await broker.storage.plan("archived", days=1)).sessions

    await broker.update(pinned.id, pinned=True)
    await used.ask("One more thing")
    for session in (used, later):
        await broker.update(session.id, archived=True)
    twice = [broker.storage.remove("archived", plan.before, [*ids, with_job.id]) for _ in range(2)]
    for outcome in await asyncio.gather(*twice):
        assert set(outcome.kept) == {pinned.id, used.id, with_job.id}
    assert len(await harness.store.space.all_sessions()) == 4 and not locked.exists()


async def test_the_next_start_removes_the_folder_of_a_deletion_that_was_cut_off(harness, chat, monkeypatch):
    upload = put(harness.broker.folder(chat.id).artifacts / "upload")
    monkeypatch.setattr(harness.checkpoints, "forget", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await harness.broker.delete(chat.id)
    assert upload.exists()
    await harness.restart()
    assert not upload.exists() and not await harness.store.incomplete()


async def test_checkpoints_and_output_go_and_the_session_says_so_and_goes_on(harness, chat, monkeypatch):
    monkeypatch.setattr(packing, "MIN_LOOSE_KIB", MB)  # While git packs, the contents are there twice.
    put(data := harness.workspace / "data", MB)
    entries = await run(chat, f"head -c {MB} /dev/urandom > data; seq 9000; echo axo''lotl; seq 9000")
    content, checkpoints = data.read_bytes(), harness.home / "checkpoints"

    async def is_found():
        return (await harness.store.search("axolotl", limit=1)).sessions

    await eventually(is_found)
    # Two versions of the file, and a block for each of git's folders, whose number depends on the hashes.
    assert 1.9 * MB < (await remove(harness, "checkpoints")).size < 3 * MB
    assert size_of(checkpoints) < MB / 2 and not (await harness.broker.storage.plan("checkpoints", 0)).sessions
    await remove(harness, "outputs")
    assert not harness.broker.folder(chat.id).outputs.exists() and not await is_found()

    await run(chat, "echo new > added")
    await chat.rewind(next(it.seq for it in entries if isinstance(it.event, e.UserMessage)), files=True)
    [restored] = of(e.Restored, await chat.entries())
    assert (restored.removed, restored.note) == (1, DISCARDED) and data.read_bytes() == content


async def test_checkpoints_that_a_kept_session_needs_stay(harness):
    old, pinned = await harness.session(), await harness.session()
    (note := harness.workspace / "note").write_text("first")
    await run(old, "echo second > note")
    entries = await run(pinned, "echo third > note")
    await harness.broker.update(pinned.id, pinned=True)
    outcome = await harness.broker.storage.remove("checkpoints", datetime.now(UTC), [old.id, pinned.id])
    await pinned.rewind(next(it.seq for it in entries if isinstance(it.event, e.UserMessage)), files=True)
    assert outcome.kept == [pinned.id] and note.read_text() == "second\n"


async def test_a_deletion_in_which_the_database_fails_is_announced_and_finished_later(harness, chat, monkeypatch):
    await chat.ask("Hello")
    upload, delete_some, announced = put(harness.broker.folder(chat.id).artifacts / "upload"), log.delete_some, []

    def only_the_first_batch(connection, session):
        if log.head(connection, session) is None:
            raise StoreUnavailableError("The disk is full.")
        return delete_some(connection, session)

    monkeypatch.setattr(deletion, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(log, "DELETED_AT_ONCE", 1)
    monkeypatch.setattr(log, "delete_some", only_the_first_batch)
    monkeypatch.setattr(harness.broker._feed, "announce_deletion", announced.append)
    with pytest.raises(StoreUnavailableError):
        await harness.broker.delete(chat.id)
    await eventually(lambda: not upload.exists())
    assert announced == [chat.id] and await harness.store.incomplete() == [chat.id]

    async def is_finished():
        return not await harness.store.incomplete()

    monkeypatch.setattr(log, "delete_some", delete_some)
    await eventually(is_finished)
    assert not await harness.store.entries(chat.id, limit=1)


async def test_on_a_full_disk_the_reserve_is_given_up_for_a_deletion_and_made_again(harness, chat, monkeypatch):
    file, delete_some = harness.home / reserve.FILE, log.delete_some

    def disk_usage(_):
        return SimpleNamespace(total=100 * MB, free=0 if size_of(file) else 2 * MB)

    def only_with_room(connection, session):
        if not disk_usage(harness.home).free:
            raise StoreUnavailableError("The disk is full.")
        return delete_some(connection, session)

    await eventually(lambda: size_of(file) > MB)
    monkeypatch.setattr(reserve, "shutil", SimpleNamespace(disk_usage=disk_usage))
    monkeypatch.setattr(log, "delete_some", only_with_room)
    await harness.broker.delete(chat.id)
    assert not await harness.store.session(chat.id) and size_of(file) > MB


async def test_freeing_makes_up_for_the_rebuild_that_an_upgrade_missed(harness, chat, monkeypatch):
    await harness.stop()
    with closing(sqlite3.connect(file := harness.home / sqlite.FILE)) as connection:
        connection.executescript(
            f"PRAGMA auto_vacuum = NONE; VACUUM; CREATE TABLE old AS SELECT zeroblob({2 * MB}); DROP TABLE old"
        )
    await harness.start()
    disk = SimpleNamespace(total=100 * MB, free=0)
    monkeypatch.setattr(sqlite, "shutil", SimpleNamespace(disk_usage=lambda _: disk))
    with pytest.raises(StoreUnavailableError, match="free on disk"):
        await harness.broker.storage.free_spare()
    assert size_of(file) > 2 * MB
    disk.free = disk.total
    await harness.broker.storage.free_spare()
    assert size_of(file) < MB


async def test_folders_of_no_session_go_only_once_they_are_listed(harness, chat):
    home, storage = harness.home, harness.broker.storage
    await run(chat, "echo new > added")
    names = ["checkpoints/unknown", "sessions/unknown", "standalone-ended"]
    unowned = [put(home / name / "file") for name in names]
    await harness.store.mark_incomplete("imported")
    kept = [put(home / "sessions" / id / "file") for id in (chat.id, "imported", "worked-in")]
    kept += [put(home / "standalone-running" / RUN_LOCK), *set(home.glob("checkpoints/*")) - {home / names[0]}]
    await harness.session(workspace=str(home / "sessions/worked-in"))
    with lock_run(home / "standalone-running"):
        await storage.free_spare()
        plan = await storage.plan("unowned", days=30)
        assert plan.files == names and plan.size == (await storage.report()).kinds["unowned"] > 0.3 * MB
        kept.append(put(home / "sessions/unlisted/file"))
        await storage.remove("unowned", plan.before, [], [*names, f"sessions/{chat.id}", "standalone-running", "."])
    assert not any(path.parent.exists() for path in unowned) and all(path.exists() for path in kept)
