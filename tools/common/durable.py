"""Atomic writes that survive a power cut: both a file's content and its name reach the disk.

`write` and `replacing` cover most needs. Code that makes the file in another way combines `temporary` and `publish`.
What another program has written takes `sync_tree` or `sync_paths`.
"""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

TEMP_PREFIX = ".moorage-"
MAX_SINGLE_SYNCS = 200
"""For more files than this, one sync of their whole disk is faster."""


def write(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    """Replaces a file all at once, and makes its folders. After a crash the file is as it was, or whole."""
    make_folders(path.parent)
    with replacing(path, mode=mode) as file:
        file.write(content)


@contextmanager
def replacing(
    path: Path, *, dir_fd: int | None = None, mode: int = 0o600, temp_name: str | None = None
) -> Iterator[BinaryIO]:
    """Opens a temporary file that takes the place of `path` when the block ends without an error."""
    with temporary(path.parent, dir_fd=dir_fd, name=temp_name) as temp:
        with creating(temp, dir_fd=dir_fd, mode=mode) as file:
            yield file
        publish(temp, path, dir_fd=dir_fd)


@contextmanager
def temporary(folder: Path = Path(), *, dir_fd: int | None = None, name: str | None = None) -> Iterator[Path]:
    """Yields a path for a temporary file in a folder, and deletes what is left there when the block ends."""
    temp = folder / (name or new_temp_name())
    try:
        yield temp
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp, dir_fd=dir_fd)


def publish(temp: Path, path: Path, *, dir_fd: int | None = None, overwrite: bool = True) -> None:
    """Gives a finished file its name, all at once. Without `overwrite`, raises FileExistsError if that is taken."""
    if overwrite:
        os.replace(temp, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    else:
        try:
            os.link(temp, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
            os.unlink(temp, dir_fd=dir_fd)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP):  # FAT and some shared folders have no links.
                raise
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666, dir_fd=dir_fd))
            os.replace(temp, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    sync_folder(path.parent, dir_fd=dir_fd)


@contextmanager
def creating(path: Path, *, dir_fd: int | None = None, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Opens a new file, and syncs its content when the block ends. The caller syncs its folder."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd), "wb") as file:
        yield file
        file.flush()
        sync(file.fileno())


def new_temp_name() -> str:
    """Returns a random name by which a temporary file can be recognised."""
    return TEMP_PREFIX + os.urandom(6).hex()


def make_folders(path: Path, *, mode: int = 0o700) -> None:
    """Makes a folder and its missing parents, which are private by default."""
    if not path.is_dir():
        make_folders(path.parent, mode=mode)
        path.mkdir(mode=mode, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path = Path(), *, dir_fd: int | None = None) -> None:
    """Syncs the names in a folder, which a new, renamed or removed file needs."""
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=dir_fd)
    except PermissionError:  # A folder that may be written but not listed cannot be opened.
        os.sync()
        return
    try:
        sync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shared folders cannot be synced.
            raise
    finally:
        os.close(folder)


def sync_tree(folder: Path, *, since: float = 0) -> None:
    """Syncs a folder's name, and all in it that has changed since that time. It follows no link."""

    def changed() -> Iterator[Path]:
        for parent, _, files in os.walk(folder):
            for path in (parent, *(os.path.join(parent, name) for name in files)):
                with suppress(OSError):
                    if os.lstat(path).st_ctime >= since - 1:  # A disk's clock is coarser.
                        yield Path(path)

    sync_paths(folder, changed())
    with suppress(FileNotFoundError):
        sync_folder(folder.parent)


def sync_paths(folder: Path, paths: Iterable[Path]) -> None:
    """Syncs files and folders that lie on the disk of `folder`. It skips those that are gone or of another kind."""
    few = list(islice(paths, MAX_SINGLE_SYNCS + 1))
    if len(few) > MAX_SINGLE_SYNCS:
        _sync_disk(folder)
        return
    for path in few:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if stat.S_ISDIR(mode := path.lstat().st_mode):
                sync_folder(path)
            elif stat.S_ISREG(mode):
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    sync(file.fileno())


def _sync_disk(folder: Path) -> None:
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if sys.platform != "linux" or ctypes.CDLL(None).syncfs(descriptor):
            os.sync()
    finally:
        os.close(descriptor)
    sync_folder(folder)  # On macOS this also flushes the disk's own cache.


def sync(descriptor: int) -> None:
    """Waits until an open file is on the disk. On macOS, `fsync` stops at the disk's own cache."""
    if sys.platform == "darwin":
        with suppress(OSError):  # Network disks have only `fsync`.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
