"""Puts an uploaded file into a folder, whole or not at all. It blocks."""

import errno
import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from broker.errors import Conflict, Forbidden, Refusal
from web.files.reach import Reach, Spot

IfExists = Literal["refuse", "replace", "rename"]

MOST_COPIES = 1000
TAKEN = "Something of this name is there already."


def check(reach: Reach, path: str, if_exists: IfExists) -> None:
    """Raises the Refusal that `save` would, before the file has been sent."""
    with reach.find(path) as spot:
        _check(reach, spot, if_exists)


def save(reach: Reach, path: str, content: BinaryIO, if_exists: IfExists) -> Path:
    with reach.find(path) as spot:
        _check(reach, spot, if_exists)
        draft = f".moorage-{secrets.token_hex(6)}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=spot.folder)
        try:
            with open(descriptor, "wb") as file:
                if spot.status and if_exists == "replace":
                    os.fchmod(descriptor, spot.status.st_mode & 0o777)
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(descriptor)
            return spot.path.with_name(_name(draft, spot, if_exists))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=spot.folder)


def _check(reach: Reach, spot: Spot, if_exists: IfExists) -> None:
    if reach.place_of(spot.path).kind == "artifacts":
        raise Forbidden("Artifacts never change. To add one, attach it to a message.")
    if if_exists == "rename":
        reach.place_of(spot.path.parent)
    elif spot.status and if_exists == "refuse":
        raise Conflict("exists", TAKEN)
    elif spot.status and not stat.S_ISREG(spot.status.st_mode):
        raise Refusal("not_a_file", "Only a regular file can be replaced.")
    elif spot.status and not spot.status.st_mode & 0o222:  # A rename would ignore the mode.
        raise Forbidden("The file of this name is read-only.")


def _name(draft: str, spot: Spot, if_exists: IfExists) -> str:
    if if_exists == "replace":
        os.replace(draft, spot.name, src_dir_fd=spot.folder, dst_dir_fd=spot.folder)
        return spot.name
    numbers = range(2, MOST_COPIES) if if_exists == "rename" else ()
    for name in (spot.name, *(f"{spot.path.stem} ({number}){spot.path.suffix}" for number in numbers)):
        with suppress(FileExistsError):
            _claim(draft, name, spot.folder)
            return name
    raise Conflict("exists", TAKEN)


def _claim(draft: str, name: str, folder: int) -> None:
    """Unlike a rename, a link fails if the name has been taken meanwhile."""
    try:
        os.link(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # FAT and some shared folders have no links.
            raise
        os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder))
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
