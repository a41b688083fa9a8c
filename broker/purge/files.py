"""Finds a text in a session's files, and overwrites it there. All of it blocks.

A file keeps its inode and its length: a running command goes on writing to it, and events hold offsets into it.
"""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from broker.protocol.events.purge import MARK
from broker.purge.text import PurgedText
from broker.state.folder import SessionFolder
from tools.common import durable
from tools.common.text import MIB
from tools.errors import ToolError
from tools.files.disk import open_folder, open_regular
from tools.files.encoding import SNIFFED_BYTES, is_binary

CHUNK_BYTES = 4 * MIB
OVERLAP_BYTES = MIB // 2
"""Room for the longest form of the longest text."""
CONTENT = ("artifacts/*", "memory/*", "processes/*/*", "terminals/*/process/output")
PROCESS_RECORDS = ("claim", "status")
WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def holding(folder: SessionFolder, text: PurgedText) -> list[Path]:
    """Returns the session's outputs, text artifacts and copies of the memory that hold the text."""
    paths = (path for pattern in CONTENT for path in folder.path.resolve().glob(pattern))
    return [path for path in paths if path.name not in PROCESS_RECORDS and holds(path, text)]


def terminals_holding(folder: SessionFolder, text: PurgedText) -> list[str]:
    """Names the terminals whose command holds the text. Their records go when they are closed."""
    return sorted({path.parent.name for path in folder.path.resolve().glob("terminals/*/*.json") if holds(path, text)})


def holds(path: Path, text: PurgedText) -> bool:
    with suppress(FileNotFoundError, ToolError), open_regular(path) as file:
        return any(_replacements(file, text, is_output=path.name == "output"))
    return False


def overwrite(path: Path, text: PurgedText) -> None:
    with suppress(FileNotFoundError), open_folder(path.parent) as folder:
        flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(path.name, flags, dir_fd=folder), "rb", buffering=0) as file:
            for offset, old, new in _replacements(file, text, is_output=path.name == "output"):
                if os.pread(file.fileno(), len(old), offset) == old:  # A flood of output may have moved it.
                    os.pwrite(file.fileno(), new, offset)
            durable.sync(file.fileno())


def _replacements(file: BinaryIO, text: PurgedText, *, is_output: bool) -> Iterator[tuple[int, bytes, bytes]]:
    """Yields each offset at which the text stands, with the bytes there and as many to put in their place."""
    start = os.pread(file.fileno(), SNIFFED_BYTES, 0)
    codec = WIDE.get(start[:2], "utf-8")
    if codec == "utf-8" and is_binary(start) and not is_output:
        return
    errors, width = ("surrogateescape", 1) if codec == "utf-8" else ("surrogatepass", 2)
    for base in range(0, os.fstat(file.fileno()).st_size, CHUNK_BYTES):
        data = os.pread(file.fileno(), CHUNK_BYTES + OVERLAP_BYTES, base)
        chunk, offset, done = data[: len(data) - len(data) % width].decode(codec, errors), base, 0
        for match in text.matches(chunk):
            offset += len(chunk[done : match.start()].encode(codec, errors))
            old, done = match[0].encode(codec, errors), match.start()
            if offset < base + CHUNK_BYTES:
                yield offset, old, MARK.ljust(len(old) // width, "*").encode(codec)
