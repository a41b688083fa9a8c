"""What the file tools share: safe opening, atomic replacing, and failures in plain words."""

import asyncio
import os
import secrets
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

from pydantic import Field

from tools.context import Access, Context
from tools.result import ToolError
from tools.text import MB, shorten, valid

T = TypeVar("T")
PathArgument = Annotated[str, Field(min_length=1)]

EDITABLE_BYTES = 20 * MB
SNIFFED_BYTES = 8192
KINDS = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a FIFO",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}
# Where the system can, a folder is passed through without the right to list it.
PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_LOCKS = tuple(threading.Lock() for _ in range(64))
# A huge file or a hung mount must not take the few shared threads, which an abort and every request need.
_threads = ThreadPoolExecutor(16, "files")


async def on_path(context: Context, path: str, access: Access, work: Callable[[Path], T]) -> T:
    """Runs `work` on the path's real location, in a thread. Writers of one file take turns."""

    def run() -> T:
        with explained(path):
            location = context.check_path(path, access)
            if access == "read":
                return work(location)
            with _LOCKS[hash(location) % len(_LOCKS)]:
                return work(location)

    return await asyncio.get_running_loop().run_in_executor(_threads, run)


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turns the system's errors about a path into ones for the model."""
    if valid(path) != path:
        raise ToolError("A path cannot hold NUL or half a character.")
    try:
        yield
    except FileNotFoundError as error:
        raise ToolError(f"{shorten(path, 500)} does not exist.") from error
    except OSError as error:
        raise ToolError(f"{shorten(path, 500)}: {error.strerror or error}.") from error


@contextmanager
def held(folder: Path, *, make: bool = False) -> Iterator[int]:
    """A descriptor of a real path's folder. No link is followed, so one that is put in after a check leads nowhere."""
    descriptor = os.open("/", PASS_THROUGH)
    try:
        for name in folder.parts[1:]:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            outer, descriptor = descriptor, os.open(name, PASS_THROUGH, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


def open_regular(location: Path) -> BinaryIO:
    """Opens a file to read, by its real path. A FIFO would block, and a device can act on being opened."""
    with held(location.parent) as folder:
        name = location.name or "."
        if kind := KINDS.get(stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode)):
            raise ToolError(f"{printable(str(location))} is {kind}, not a regular file.")
        return open(os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder), "rb")


@contextmanager
def listed(location: Path) -> Iterator[Iterator[os.DirEntry[str]]]:
    """The entries of a folder, by its real path. They can be asked about only inside the block."""
    with held(location) as folder:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        with os.scandir(descriptor) as entries:
            yield entries
    finally:
        os.close(descriptor)


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:SNIFFED_BYTES] or start.startswith(b"%PDF-")


def not_text(path: str, start: bytes) -> ToolError:
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return ToolError(f"{path} is UTF-16 or UTF-32 text, not UTF-8. Convert it with iconv in bash.")
    tool = "pdftotext" if start.startswith(b"%PDF-") else "file or xxd"
    return ToolError(f"{path} is a binary file. Use bash, for example with {tool}.")


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever they are."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def replace(location: Path, data: bytes) -> None:
    """Gives a file new content all at once, by its real path. Its mode, owner and extended attributes stay."""
    with held(location.parent, make=True) as folder:
        try:
            before = os.lstat(location.name, dir_fd=folder)
        except FileNotFoundError:
            before = None
        # A rename ignores the file's mode, and so does root.
        if before and not (before.st_mode & 0o222 and os.access(location.name, os.W_OK, dir_fd=folder)):
            raise ToolError(f"{printable(str(location))} is read-only.")
        draft = f".moorage-{secrets.token_hex(6)}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if before else 0o666, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                if before:
                    _copy_attributes(location, descriptor)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, location.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            raise


def _copy_attributes(location: Path, draft: int) -> None:
    with open_regular(location) as file:
        source = file.fileno()
        status = os.fstat(source)
        with suppress(PermissionError):
            os.fchown(draft, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        with suppress(OSError):  # Not every disk has them.
            for name in os.listxattr(source) if sys.platform == "linux" else ():
                with suppress(PermissionError):
                    os.setxattr(draft, name, os.getxattr(source, name))
        os.fchmod(draft, stat.S_IMODE(status.st_mode))


def printable(name: str) -> str:
    """A file name on one line. One with control characters or stray bytes is quoted the way bash reads it."""
    if name.isprintable():
        return name
    escaped = (
        each if each.isprintable() and each not in "'\\" else "".join(f"\\x{byte:02x}" for byte in encode(each))
        for each in name
    )
    return f"$'{''.join(escaped)}'"
