"""The `read` tool."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from tools.context import Context
from tools.files.disk import (
    SNIFFED_BYTES,
    PathArgument,
    decode,
    is_binary,
    listed,
    not_text,
    on_path,
    open_regular,
    printable,
)
from tools.files.picture import Picture, load_picture
from tools.result import RESULT_BYTES, Result, ToolError
from tools.text import MB, head, valid
from tools.tool import tool

PAGE_LINES = 2000
PAGE_BYTES = RESULT_BYTES - 500  # The rest is for the note on how to go on.
FOLDER_ENTRIES = 100_000
COUNTED_BYTES = 20 * MB
SEEK_SECONDS = 3.0
BLOCK = 1 * MB


@tool("read")
async def read(
    context: Context,
    path: PathArgument,
    offset: Annotated[int, Field(ge=0, description="First line, from 1")] = 1,
    limit: Annotated[int, Field(ge=1, description="Lines")] = PAGE_LINES,
) -> Result:
    """Read a text file (up to 2000 lines or 50 KB a call), view a picture, or list a folder."""
    found = await on_path(context, path, "read", lambda location: look_at(location, path, max(1, offset), limit))
    if isinstance(found, Result):
        return found
    artifact = await context.save_artifact(Path(path).name, found.data, found.media_type)
    text = f"{path}: {found.media_type}, {found.width}×{found.height}"
    return Result(text, details={"kind": "picture"}, pictures=(artifact,))


def look_at(location: Path, path: str, first: int, limit: int) -> Result | Picture:
    if location.is_dir():
        return list_folder(location, first, limit)
    with open_regular(location) as file:
        start = file.read(SNIFFED_BYTES) or b""
        if not is_binary(start):
            return read_text(file, first, limit)
        if picture := load_picture(file, path):
            return picture
        raise not_text(path, start)


def list_folder(location: Path, first: int, limit: int) -> Result:
    with listed(location) as entries:
        names = sorted(
            printable(entry.name) + ("/\n" if os.path.isdir(location / entry.name) else "\n")
            for entry in islice(entries, FOLDER_ENTRIES)
        )
    if first > max(1, len(names)):
        raise ToolError(f"Offset {first} is past the end: the folder has {len(names):,} entries.")
    lines, has_more = fill_page(names[first - 1 :], limit)
    total = f"{len(names):,}" if len(names) < FOLDER_ENTRIES else f"at least {FOLDER_ENTRIES:,}"
    return page("folder", lines, first, continuation("Entries", first, lines, total) if has_more else None)


def read_text(file: BinaryIO, first: int, limit: int) -> Result:
    size = os.fstat(file.fileno()).st_size
    seek_line(file, first)
    lines, has_more = fill_page(lines_of(file), limit)
    if not lines and first > 1:
        raise ToolError(f"Offset {first} is past the end: the file has {count_lines(file):,} lines.")
    if lines and len(lines[0].encode()) > PAGE_BYTES:
        note = f"Line {first} is cut; bash can show the rest. Use offset={first + 1} for the next line."
        return page("text", [head(lines[0], PAGE_BYTES) + "\n"], first, note)
    if not has_more:
        return page("text", lines, first, None)
    total = f"{count_lines(file):,}" if 0 < size <= COUNTED_BYTES else f"a file of {size:,} bytes"
    return page("text", lines, first, continuation("Lines", first, lines, total))


def seek_line(file: BinaryIO, number: int) -> None:
    """Goes to the start of a line, or to the end of a file that has fewer."""
    file.seek(0)
    if file.read(3) != b"\xef\xbb\xbf":
        file.seek(0)
    ahead, deadline = number - 1, time.monotonic() + SEEK_SECONDS
    while ahead and (block := file.read(BLOCK)):
        if (breaks := block.count(b"\n")) >= ahead:
            file.seek(-len(block.split(b"\n", ahead)[-1]), os.SEEK_CUR)
            return
        ahead -= breaks
        if time.monotonic() > deadline:
            raise ToolError(f"Line {number:,} is too far into this file to reach quickly. Use tail or sed in bash.")


def lines_of(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(PAGE_BYTES + 2):
        yield valid(decode(line)).replace("\r\n", "\n")


def count_lines(file: BinaryIO) -> int:
    file.seek(0)
    count, last = 0, b"\n"
    while block := file.read(BLOCK):
        count, last = count + block.count(b"\n"), block
    return count + (not last.endswith(b"\n"))


def fill_page(lines: Iterable[str], limit: int) -> tuple[list[str], bool]:
    """The lines that fit, at least one, and whether more follow."""
    taken: list[str] = []
    size = 0
    for line in lines:
        size += len(line.encode())
        if taken and (size > PAGE_BYTES or len(taken) == limit):
            return taken, True
        taken.append(line)
    return taken, False


def continuation(what: str, first: int, lines: list[str], total: str) -> str:
    return f"{what} {first}-{first + len(lines) - 1} of {total}. Use offset={first + len(lines)} to go on."


def page(kind: str, lines: list[str], first: int, note: str | None) -> Result:
    text = "".join(lines) or "(empty)"
    details = {"kind": kind, "first_line": first, "lines": len(lines)}
    return Result(f"{text}\n[{note}]" if note else text, details=details)
