"""Locks and checks the home before its database is opened."""

import asyncio
import fcntl
import hashlib
import os
import secrets
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from broker.errors import StartupError, StoreUnavailableError
from broker.state.folder import sessions_in
from tools.common import durable

LOCK_FILE = "moorage.lock"
ID_FILE = "home-id"
MIGRATING = "moorage.db.migrating"
"""A folder that lasts until `moorage migrate` has copied everything."""
RUN_PREFIX, RUN_LOCK = "standalone-", "run.lock"
"""Each standalone run has a folder in the home, and holds the lock in it."""
SIGN_IN_LOCK = "sign-in.lock"
SIGN_IN_SECONDS = 90


def lock_home(home: Path) -> BinaryIO:
    """Locks the home against a second server. The lock lasts until the file is closed or the process ends."""
    try:
        durable.make_folders(home)
        with ExitStack() as unless_locked:
            descriptor = os.open(home / LOCK_FILE, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            lock = unless_locked.enter_context(open(descriptor, "r+b"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            unless_locked.pop_all()
    except BlockingIOError:
        raise StartupError(f"A Moorage server is already running on {home}. Stop it, or change MOORAGE_HOME.") from None
    except OSError as error:
        raise StartupError(f"Cannot write to {home}: {error.strerror}. Fix it, or change MOORAGE_HOME.") from None
    return lock


def lock_run(folder: Path, *, waits: bool = False) -> BinaryIO | None:
    """Returns the open lock of a standalone run's folder, or None if another process has it or it has gone."""
    with suppress(OSError), ExitStack() as unless_locked:
        lock = unless_locked.enter_context((folder / RUN_LOCK).open("r+b"))
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        unless_locked.pop_all()
        return lock
    return None


def require_no_runs(home: Path) -> None:
    """Raises StartupError while a standalone run uses the home."""
    for path in home.glob(f"{RUN_PREFIX}*/{RUN_LOCK}"):
        if not (lock := lock_run(path.parent)):
            raise StartupError(f"`moorage run --standalone` is at work in {home}. Wait for it, or stop it.")
        lock.close()


class SharedLock:
    """A lock that this process's tasks, the server and standalone runs take in turn. Raises StoreUnavailableError."""

    def __init__(self, path: Path, seconds: float, if_busy: str) -> None:
        self._path = path
        self._seconds = seconds
        self._if_busy = if_busy
        self._in_process = asyncio.Lock()
        self._held = ExitStack()

    async def __aenter__(self) -> None:
        with ExitStack() as unless_locked:
            await self._in_process.acquire()
            unless_locked.callback(self._in_process.release)
            try:
                await self._lock(unless_locked.enter_context(await asyncio.to_thread(self._path.open, "ab")))
            except OSError as error:
                raise StoreUnavailableError(f"{self._path} cannot be used: {error.strerror}.") from None
            self._held = unless_locked.pop_all()

    async def __aexit__(self, *_: object) -> None:
        self._held.close()

    async def _lock(self, file: BinaryIO) -> None:
        deadline = time.monotonic() + self._seconds
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if time.monotonic() > deadline:
                raise StoreUnavailableError(self._if_busy)
            await asyncio.sleep(0.05)


def lock_sign_ins(home: Path) -> SharedLock:
    """Returns the lock that is held to use a refresh token."""
    return SharedLock(home / SIGN_IN_LOCK, SIGN_IN_SECONDS, "Another renewal of a sign-in has not ended.")


def id_of_home(home: Path) -> str:
    """Returns the id by which a shared database knows a home, and makes one if there is none."""
    path = home / ID_FILE
    if not (path.exists() and path.stat().st_size):
        durable.write(path, secrets.token_hex(16).encode())
    return hashlib.sha256(path.read_bytes().strip()).hexdigest()[:32]


def require_no_sessions(home: Path, database: str) -> None:
    """Refuses to start an empty database beside the folders of sessions, which would look as if all were well."""
    if any(sessions_in(home).glob("[!.]*")):
        raise StartupError(
            f"The database ({database}) is missing or empty, but {sessions_in(home)} holds the files of sessions. "
            "Check MOORAGE_DATABASE_URL, or put a backup back with `moorage restore`. "
            "To start with no sessions, move that folder away."
        )


def require_whole_migration(home: Path) -> None:
    """Refuses to start on PostgreSQL without the sessions that were on their way there."""
    if (home / MIGRATING).exists():
        raise StartupError("`moorage migrate` was cut off. Run it again, or unset MOORAGE_DATABASE_URL to use SQLite.")
