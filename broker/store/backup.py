"""Saves a home to one .tar.gz while it is in use, and restores one."""

import fcntl
import gzip
import io
import os
import shutil
import sqlite3
import stat
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO, BinaryIO

from broker.errors import StartupError
from broker.state.folder import TOKEN_FILE
from broker.store import reserve
from broker.store.database import sqlite
from broker.store.home import LOCK_FILE, RUN_PREFIX, lock_home, require_no_runs
from tools.common import durable

MARKER = "moorage-backup"
"""The archive's first member, which holds FORMAT. The home's files follow, under ROOT."""
FORMAT = b"1\n"
ROOT = "home"
CHUNK = 2**20
CHECKPOINTS = "checkpoints"
WORKTREES = "worktrees"
REVOKED = "revoked"
BACKUP_LOCK = "backup.lock"
LEFT_OUT = (LOCK_FILE, BACKUP_LOCK, reserve.FILE)
RESTORED_MARK = "restored"
"""Tells the next server that what the database shows as unfinished may have happened since."""
CACHES = (f"{CHECKPOINTS}/*/indexes", "sessions/*/checkpoints/git/index")
"""Left out of a backup: they could name contents that were stored after the archive had passed their folder."""


def back_up(home: Path, url: str | None, target: Path) -> None:
    """Writes the home to `target`, which appears only once it is complete. A PostgreSQL database is left out."""
    home, target = home.resolve(), target.parent.resolve() / target.name
    if not (home if url else home / sqlite.FILE).exists():
        raise StartupError(f"There is nothing to back up in {home}. Check MOORAGE_HOME and MOORAGE_DATABASE_URL.")
    if os.path.lexists(target):
        raise StartupError(f"{target} already exists. Choose another name.")
    if not target.parent.is_dir():
        raise StartupError(f"The folder {target.parent} does not exist.")
    try:
        with backup_lock(home), TemporaryDirectory(prefix=".moorage-backup-", dir=target.parent) as folder:
            partial = Path(folder, "archive")
            with durable.creating(partial) as file:
                _pack(file, home, Path(folder), with_database=not url)
            durable.publish(partial, target)
    except (OSError, sqlite3.Error) as error:
        raise StartupError(f"Cannot back up {home} to {target}: {error}.") from None


@contextmanager
def backup_lock(home: Path) -> Iterator[None]:
    """Keeps the server from moving or removing stored files until the block ends. It may go on adding some."""
    with (home / BACKUP_LOCK).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def lock_out_backups(home: Path) -> BinaryIO | None:
    """Returns an open file that makes backups wait until it is closed, or None while one is being made."""
    lock = (home / BACKUP_LOCK).open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def is_newly_restored(home: Path) -> bool:
    return (home / RESTORED_MARK).exists()


def clear_restored_mark(home: Path) -> None:
    (home / RESTORED_MARK).unlink()
    durable.sync_folder(home)


def _pack(file: IO[bytes], home: Path, scratch: Path, *, with_database: bool) -> None:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
        marker = tarfile.TarInfo(MARKER)
        marker.size = len(FORMAT)
        archive.addfile(marker, io.BytesIO(FORMAT))
        # The database comes first, so that every file it mentions exists by the time it is looked for.
        if with_database:
            sqlite.copy(home / sqlite.FILE, scratch / sqlite.FILE)
            archive.add(scratch / sqlite.FILE, f"{ROOT}/{sqlite.FILE}")
        for top in sorted(home.iterdir()):
            if top.name not in LEFT_OUT and not top.name.startswith((sqlite.FILE, RUN_PREFIX)):
                for path in _walk_worktrees(top, scratch) if top.name == WORKTREES else _walk(top, scratch):
                    with suppress(FileNotFoundError):
                        _add(archive, path, f"{ROOT}/{path.relative_to(home)}", scratch)


def _walk(path: Path, scratch: Path) -> Iterator[Path]:
    if path == scratch or any(map(path.match, CACHES)):
        return
    yield path
    if path.is_dir() and not path.is_symlink():
        with suppress(FileNotFoundError):
            for child in sorted(path.iterdir()):
                yield from _walk(child, scratch)


def _walk_worktrees(folder: Path, scratch: Path) -> Iterator[Path]:
    """Yields the records and the kept files. The checkouts are workspaces, which no backup holds."""
    yield folder
    for path in sorted((*folder.glob("*.json"), *folder.glob("*.kept")) if not folder.is_symlink() else ()):
        yield from _walk(path, scratch)


def _add(archive: tarfile.TarFile, path: Path, name: str, scratch: Path) -> None:
    """Adds a file, a folder or a link. FIFOs and sockets are left out: they mean nothing without their processes."""
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode):
        archive.add(path, name, recursive=False)
    elif stat.S_ISREG(status.st_mode):
        # A member's size is written before its content, and the file may change while it is read.
        with path.open("rb") as live, SpooledTemporaryFile(CHUNK, dir=str(scratch)) as snapshot:
            while chunk := live.read(min(CHUNK, status.st_size - snapshot.tell())):
                snapshot.write(chunk)
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = snapshot.tell(), stat.S_IMODE(status.st_mode), int(status.st_mtime)
            snapshot.seek(0)
            archive.addfile(member, snapshot)


def restore(home: Path, archive: Path) -> Path | None:
    """Replaces the home with a backup, and returns where the old home now is.

    Nothing moves until the whole archive is unpacked.
    """
    home = home.resolve()
    existed = home.exists()
    occupied = home.is_dir() and any(path.name not in (LOCK_FILE, BACKUP_LOCK) for path in home.iterdir())
    require_no_runs(home)
    lock = lock_home(home) if existed else None
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{home.name}-restore-", dir=home.parent) as folder:
            unpacked = Path(folder, ROOT)
            _unpack(archive, unpacked)
            _keep_revocations(home, unpacked)
            os.sync()
            durable.write(unpacked / RESTORED_MARK, b"")  # On macOS this also flushes the disk's own cache.
            old = _free_name(home) if occupied else None
            if existed:
                home.rename(old or Path(folder, "empty"))
            unpacked.rename(home)
            durable.sync_folder(home.parent)
            if old:
                _take_over_worktrees(old / WORKTREES, home / WORKTREES)
            return old
    except OSError as error:
        raise StartupError(f"Cannot restore {archive} to {home}: {error}.") from None
    finally:
        if lock:
            lock.close()


def _keep_revocations(old: Path, new: Path) -> None:
    """Brings along the token and the list of revoked credentials, since the backup's may be out of date."""
    if (old / TOKEN_FILE).is_file():
        (new / TOKEN_FILE).unlink(missing_ok=True)
        shutil.copy(old / TOKEN_FILE, new / TOKEN_FILE, follow_symlinks=False)
    if (old / REVOKED).is_dir():
        (new / REVOKED).mkdir(0o700, exist_ok=True)
        for path in (old / REVOKED).iterdir():
            (new / REVOKED / path.name).touch(0o600)


def _take_over_worktrees(old: Path, new: Path) -> None:
    """Leaves the worktrees where they were and as they are, like every other workspace."""
    if old.is_dir() and not old.is_symlink():
        new.mkdir(0o700, exist_ok=True)
        for path in old.iterdir():
            shutil.rmtree(new / path.name, ignore_errors=True)
            path.replace(new / path.name)
        durable.sync_paths(new, (new, new.parent, old))


def _free_name(home: Path) -> Path:
    name = home.with_name(f"{home.name}.before-restore-{time.strftime('%Y%m%d-%H%M%S')}")
    while name.exists():
        name = name.with_name(f"{name.name}+")
    return name


def _unpack(archive: Path, folder: Path) -> None:
    recognised = False
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as members:
            marker = members.next()
            if marker and marker.name == MARKER and marker.isfile():
                recognised = True
                if stream.read(len(FORMAT)) != FORMAT:
                    raise StartupError(f"{archive} is from a newer release. Upgrade Moorage to restore it.")
                _extract(members, folder)
                while stream.read(CHUNK):  # gzip's checksum is at the very end
                    pass
                return
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
        pass
    raise StartupError(f"{archive} is cut off or damaged." if recognised else f"{archive} is not a Moorage backup.")


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    """Unpacks the archive. Links are kept wherever they point, as a skill may be one, but never written through."""
    folder.mkdir(0o700)
    while member := archive.next():
        name = PurePosixPath(member.name)
        path = folder.parent / name
        if not name.is_relative_to(ROOT) or ".." in name.parts or path.resolve() != path:
            raise tarfile.TarError
        if member.isdir():
            path.mkdir(0o700)
        elif member.issym():
            path.symlink_to(member.linkname)
        elif member.isfile() and (content := archive.extractfile(member)):
            path.touch(0o600 | member.mode & stat.S_IXUSR, exist_ok=False)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            os.utime(path, (member.mtime, member.mtime))
        else:
            raise tarfile.TarError
