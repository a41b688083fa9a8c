"""Puts files back, one whole file at a time. It blocks, and can be repeated after a crash.

A file is only replaced or removed while it is still what the checkpoint of the present holds, so nothing is ever lost.
No link is followed on the way to it.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from broker.checkpoints.capture import MAX_FILE_BYTES
from broker.checkpoints.compare import LINK, PLAIN, PROGRAM, Change, Version
from broker.checkpoints.git import Git, GitFailed

DRAFT = ".moorage-restoring"
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
SOMETHING_ELSE = Version("", "")


def restore(git: Git, workspace: str, changes: Sequence[Change]) -> list[Change]:
    """Makes each file's old version its new one. Returns those that had to stay as they are."""
    skipped = []
    with git.blobs() as read:
        # Removals come first: a file may stand where a folder has to go, or the other way round.
        for change in sorted(changes, key=lambda change: change.new is not None):
            try:
                is_done = not change.left_out and _apply(workspace, change, read)
            except (FileNotFoundError, NotADirectoryError):
                is_done = change.new is None
            except (OSError, GitFailed):
                is_done = False
            if not is_done:
                skipped.append(change)
    emptied = {folder for change in changes if change.new is None for folder in PurePosixPath(change.path).parents[:-1]}
    for folder in sorted(emptied, reverse=True):
        with suppress(OSError), _folder(workspace, folder.parent) as parent:
            os.rmdir(folder.name, dir_fd=parent)
    return skipped


def _apply(workspace: str, change: Change, read: Callable[[str], bytes]) -> bool:
    path = PurePosixPath(change.path)
    with _folder(workspace, path.parent, make=change.new is not None) as folder:
        with suppress(FileNotFoundError):
            os.unlink(DRAFT, dir_fd=folder)
        status = _status(folder, path.name)
        if status and stat.S_ISDIR(status.st_mode):
            if change.new is None:
                return True
            _remove_if_empty(folder, path.name)
            status = None
        present = status and _version(folder, path.name, status)
        if present == change.new:
            return True
        if present != change.old:
            return False
        if change.old:
            read(change.old.blob)  # It raises if the checkpoint is damaged, and this file is then the only copy.
        if change.new is None:
            os.unlink(path.name, dir_fd=folder)
        else:
            _replace(folder, path.name, change.new.mode, read(change.new.blob), status)
        return True


@contextmanager
def _folder(workspace: str, path: PurePosixPath, *, make: bool = False) -> Iterator[int]:
    folder = os.open(workspace, FOLDER)
    try:
        for name in path.parts:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            folder, parent = os.open(name, FOLDER, dir_fd=folder), folder
            os.close(parent)
        yield folder
    finally:
        os.close(folder)


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def _remove_if_empty(parent: int, name: str) -> None:
    """Raises OSError if there is anything but folders in it."""
    for _, folders, _, folder in os.fwalk(name, topdown=False, dir_fd=parent):
        for each in folders:
            os.rmdir(each, dir_fd=folder)
    os.rmdir(name, dir_fd=parent)


def _version(folder: int, name: str, status: os.stat_result) -> Version:
    """What git would call the file."""
    if stat.S_ISLNK(status.st_mode):
        mode, content = LINK, os.fsencode(os.readlink(name, dir_fd=folder))
    elif stat.S_ISREG(status.st_mode):
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            mode, content = PROGRAM if status.st_mode & stat.S_IXUSR else PLAIN, file.read(MAX_FILE_BYTES + 1)
    else:
        return SOMETHING_ELSE
    return Version(mode, hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest())


def _replace(folder: int, name: str, mode: str, content: bytes, old: os.stat_result | None) -> None:
    try:
        if mode == LINK:
            os.symlink(content, DRAFT, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(DRAFT, flags, 0o777 if mode == PROGRAM else 0o666, dir_fd=folder), "wb") as file:
                if old and stat.S_ISREG(old.st_mode):  # A private file stays private.
                    kept = old.st_mode & 0o666
                    os.fchmod(file.fileno(), kept | (kept >> 2 & 0o111) if mode == PROGRAM else kept)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # The log is about to say that it is back.
        os.replace(DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(DRAFT, dir_fd=folder)
