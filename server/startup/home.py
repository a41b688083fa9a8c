"""Manages the server's own files in the home: the token, and the address at which it runs."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from broker.errors import StartupError
from broker.state.folder import TOKEN_FILE
from server.settings import Settings, header_safe
from tools.common import durable

ADDRESS_FILE = "address"


def prepare(settings: Settings) -> None:
    """Creates the home, and checks that it can be written. Raises StartupError."""
    try:
        durable.make_folders(settings.home)
        tempfile.TemporaryFile(dir=settings.home).close()
    except OSError as error:
        reason = "It is not a folder" if isinstance(error, FileExistsError) else error.strerror
        source = settings.source("home")
        raise StartupError(f"The home {settings.home} cannot be written: {reason}. Fix that, or {source}.") from None


def known_token(settings: Settings) -> str | None:
    """Returns the token from the settings or the home, if there is one. Raises StartupError."""
    if settings.token:
        return settings.token
    path = settings.home / TOKEN_FILE
    try:
        return header_safe(path.read_text("utf-8-sig").strip()) or None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StartupError(f"The token in {path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise StartupError(f"The token in {path} should be one line of ASCII. Delete it to get a new one.") from None


def ensure_token(settings: Settings) -> str:
    """Returns the token, and creates it if necessary. The lock makes a first start and `moorage token` agree."""
    folder = os.open(settings.home, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(folder, fcntl.LOCK_EX)
        return known_token(settings) or new_token(settings.home)
    finally:
        os.close(folder)


def random_token() -> str:
    return secrets.token_urlsafe(32)


def new_token(home: Path) -> str:
    return save_token(home, random_token())


def save_token(home: Path, token: str) -> str:
    path, draft = home / TOKEN_FILE, home / f"{TOKEN_FILE}.new"
    try:
        draft.unlink(missing_ok=True)
        with durable.replacing(path, temp_name=draft.name) as file:
            file.write(f"{token}\n".encode())
    except OSError as error:
        raise StartupError(f"The token cannot be saved in {path}: {error.strerror}.") from None
    return token


@contextmanager
def announced(home: Path, url: str) -> Iterator[None]:
    """Writes the server's address for other commands. It counts only while locked, so a crash leaves no stale one."""
    descriptor = os.open(home / ADDRESS_FILE, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        with suppress(OSError):  # A full disk must not keep the server from starting.
            os.ftruncate(descriptor, os.write(descriptor, url.encode()))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def running_at(home: Path) -> str | None:
    """Returns the address of the server that runs on this home, if one does."""
    with suppress(OSError), (home / ADDRESS_FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
