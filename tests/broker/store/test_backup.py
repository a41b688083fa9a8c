import asyncio
import gzip
import io
import os
import random
import tarfile

import pytest

from broker.errors import StartupError
from broker.store import Store
from broker.store.backup import BACKUP_LOCK, FORMAT, MARKER, RESTORED_MARK, back_up, restore
from broker.store.home import LOCK_FILE
from tests.support.logs import Log, said

FILES = {
    "token": b"secret",
    "models.json": b"{}",
    "sessions/a/artifacts/résumé 1.png": random.Random(1).randbytes(1_500_000),
    "sessions/a/processes/1/output": b"",
    "skills/deploy/run.sh": b"#!/bin/sh\n",
}
MARKS = (LOCK_FILE, BACKUP_LOCK, RESTORED_MARK)


@pytest.fixture
async def home(home):
    await (await Store.open(home, None)).close()
    for name, content in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    return home


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backup.tar.gz"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in MARKS)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write_archive(path, *members, format=FORMAT):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in ((MARKER, format), *members):
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


async def test_a_home_in_use_is_saved_and_restored_whole(home, archive, tmp_path):
    os.mkfifo(home / "sessions/a/processes/1/pipe")
    (home / "skills/deploy/run.sh").chmod(0o755)
    (home / "skills/linked").symlink_to(tmp_path / "dotfiles")
    store = await Store.open(home, None)
    log = await Log.create(store, "a", said("before the backup"))
    saving = asyncio.create_task(asyncio.to_thread(back_up, home, None, archive))
    while not saving.done():
        await log.add(said("meanwhile"))
    await saving
    await store.close()

    new = tmp_path / "elsewhere/home"
    assert restore(new, archive) is None
    assert contents(new) == {**FILES, "moorage.db": (new / "moorage.db").read_bytes()}
    assert not (new / "sessions/a/processes/1/pipe").exists()
    assert (new / "skills/linked").readlink() == tmp_path / "dotfiles"
    paths = archive, new / "token", new / "moorage.db", new, new / "sessions", new / "skills/deploy/run.sh"
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 3 + [0o700] * 3
    store = await Store.open(new, None)
    entries = await store.entries("a", limit=5000)
    assert len(entries) >= 2 and entries == log.entries[: len(entries)]
    assert (await store.session("a")) and (await store.search("the backup", limit=1)).hits["a"].seq == 2
    await store.close()


def test_the_old_home_is_kept_beside_the_new_one_and_its_token_stays_in_force(home, archive):
    back_up(home, None, archive)
    for name in ("token", "models.json"):
        (home / name).write_text("newer")
    first, second = restore(home, archive), restore(home, archive)
    assert first.parent == home.parent and first != second
    assert [(folder / "models.json").read_text() for folder in (first, second, home)] == ["newer", "{}", "{}"]
    assert (home / "token").read_text() == "newer"


def test_an_empty_folder_is_simply_filled(home, archive, tmp_path):
    back_up(home, None, archive)
    (new := tmp_path / "new").mkdir()
    assert restore(new, archive) is None
    assert sorted(path.name for path in tmp_path.iterdir()) == [archive.name, "home", "new"]


def test_an_archive_inside_the_home_does_not_swallow_itself(home):
    back_up(home, None, home / "backup.tar.gz")
    old = restore(home, home / "backup.tar.gz")
    assert set(contents(home)) == {*FILES, "moorage.db"} and (old / "backup.tar.gz").exists()


def test_with_postgres_everything_but_the_database_is_saved(home, archive, postgres_url):
    back_up(home, postgres_url, archive)
    restore(home, archive)
    assert contents(home) == FILES


async def test_restoring_is_refused_while_a_server_runs(home, archive, store):
    back_up(home, None, archive)
    with pytest.raises(StartupError, match="already running"):
        restore(home, archive)
    await Log.create(store, "a")


def test_a_backup_that_cannot_be_made_says_why(home, archive, tmp_path):
    archive.write_text("precious")
    for arguments, cause in {
        (home, None, archive): "already exists",
        (home, None, tmp_path / "missing/backup"): "does not exist",
        (tmp_path / "typo", None, tmp_path / "backup"): "nothing to back up",
    }.items():
        with pytest.raises(StartupError, match=cause):
            back_up(*arguments)
    (home / "moorage.db").write_text("not a database " * 100)
    with pytest.raises(StartupError, match="not a database"):
        back_up(home, None, tmp_path / "backup")
    assert archive.read_text() == "precious" and sorted(tmp_path.iterdir()) == [archive, home]


def refused(home, archive, cause):
    before = contents(home.parent), sorted(home.parent.iterdir())
    with pytest.raises(StartupError, match=cause):
        restore(home, archive)
    assert (contents(home.parent), sorted(home.parent.iterdir())) == before


def test_what_is_no_backup_is_refused(home, archive):
    refused(home, archive, "No such file")
    for content in (b"", b"name,age\n", gzip.compress(b"name,age\n" * 100)):
        archive.write_bytes(content)
        refused(home, archive, "not a Moorage backup")
    with tarfile.open(archive, "w:gz") as other:
        other.add(home / "token", "home/token")
    refused(home, archive, "not a Moorage backup")
    write_archive(archive, format=b"2\n")
    refused(home, archive, "newer release")


def test_a_damaged_backup_is_refused(home, archive):
    back_up(home, None, archive)
    whole = archive.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:-1], whole[:middle] + b"flipped" + whole[middle + 7 :]):
        archive.write_bytes(damaged)
        refused(home, archive, "cut off or damaged")


def test_nothing_is_unpacked_outside_the_home(home, archive, tmp_path):
    for members in (
        [("home/../../escaped", b"x")],
        [(str(tmp_path / "escaped"), b"x")],
        [("home/link", str(tmp_path)), ("home/link/escaped", b"x")],
        [("home/link", str(tmp_path / "escaped")), ("home/link", b"x")],
    ):
        write_archive(archive, *members)
        refused(home, archive, "damaged")
