"""The lock that keeps a home to one server. The system releases it however the process ends."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from broker.errors import StartupError

LOCK_FILE = "moorage.lock"


def lock_home(home: Path) -> BaseFileLock:
    lock = FileLock(home / LOCK_FILE, mode=0o600, thread_local=False)
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise StartupError(f"A Moorage server is already running on {home}. Stop it, or change MOORAGE_HOME.") from None
    except OSError as error:
        raise StartupError(f"Cannot write to {home}: {error.strerror}. Fix it, or change MOORAGE_HOME.") from None
    return lock
