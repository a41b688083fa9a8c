"""The `read` tool."""

import io
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.common.text import MB, head, human_size, valid
from tools.documents.formats import format_of, is_notebook
from tools.errors import ToolError
from tools.files.context import FileReads
from tools.files.disk import EDITABLE_BYTES, on_path, open_regular, scan_folder
from tools.files.encoding import (
    GIVE_ENCODING,
    SNIFFED_BYTES,
    STRAY_BYTE,
    EncodingArgument,
    decode,
    decode_as,
    encode,
    is_binary,
    is_wide,
    not_text,
)
from tools.files.names import PathArgument, printable
from tools.files.paging import PAGE_BYTES, PAGE_LINES, LineRange, continuation, fill_page, result, shown_size
from tools.files.picture import Picture, load_picture
from tools.files.read_document import OpenDocument, document_result
from tools.files.views import view_of

FOLDER_ENTRIES = 100_000
SEEK_SECONDS = 3.0
BLOCK = 1 * MB
NOT_UTF8 = f"This file is not UTF-8: \ufffd stands for bytes that cannot be shown. {GIVE_ENCODING}."


@dataclass(frozen=True)
class LinePage:
    lines: list[str]
    note: str | None = None
    """How to go on, if more follows."""
    is_cut: bool = False
    """Whether its one line is too long to show whole."""


@tool(Traits("read", reads_path=True))
async def read(
    context: FileReads,
    path: PathArgument,
    offset: Annotated[int, Field(ge=0, description="First line, from 1")] = 1,
    limit: Annotated[int, Field(ge=1, description="Lines")] = PAGE_LINES,
    encoding: EncodingArgument | None = None,
    line_numbers: bool = False,
) -> Result:
    """Read text, PDF, Office or notebook files (2000 lines or 50 KB a call), view a picture, or list a folder."""
    name, wanted = printable(path), LineRange(max(1, offset), limit, line_numbers)
    found = await on_path(context, path, "read", lambda location: read_path(location, name, wanted, encoding))
    if isinstance(found, Result):
        return found
    if isinstance(found, OpenDocument):
        return await document_result(context, found, name, wanted)
    artifact = await context.save_artifact(valid(Path(path).name), found.data, found.media_type)
    text = f"{name}: {found.media_type}, {found.width}×{found.height}"
    return Result(text, details={"kind": "picture"}, pictures=(artifact,))


def read_path(location: Path, name: str, wanted: LineRange, encoding: str | None) -> Result | Picture | OpenDocument:
    """Reads a folder, a picture or a page of a text file, or opens a document."""
    if location.is_dir():
        return list_folder(location, wanted)
    with open_regular(location) as file:
        start = file.read(SNIFFED_BYTES) or b""
        if document := open_document(location, file, start, encoding):
            return document
        if encoding is None and (is_binary(start) or is_wide(start)):
            if picture := load_picture(file, name):
                return picture
            raise not_text(name, start)
        if (size := os.fstat(file.fileno()).st_size) > EDITABLE_BYTES:
            if encoding:
                raise ToolError(f"encoding works for files of up to {human_size(EDITABLE_BYTES)}. Use iconv in bash.")
            return text_result(read_page(file, wanted, f"a file of {size:,} bytes"), wanted)
        # One read gives both what is shown and the digest, so the two cannot disagree.
        data = start + (file.read(EDITABLE_BYTES) or b"")
    page = read_page(io.BytesIO(encode(decode_as(name, data, encoding)) if encoding else data), wanted)
    lines_seen = 0 if page.is_cut else len(page.lines) if page.note else None
    return replace(text_result(page, wanted), view=view_of(location, data, first=wanted.first, lines=lines_seen))


def open_document(location: Path, file: BinaryIO, start: bytes, encoding: str | None) -> OpenDocument | None:
    """Opens the file anew if it is a document. A notebook is plain text if it is broken, or if an encoding is given."""
    format, view = format_of(location, start), None
    if format is None or (format == "notebook" and encoding):
        return None
    if format == "notebook" and os.fstat(file.fileno()).st_size <= EDITABLE_BYTES:
        data = start + (file.read(EDITABLE_BYTES) or b"")
        file.seek(len(start))
        if not is_notebook(data):
            return None
        view = view_of(location, data, lines=0)  # None of its JSON is shown, so `write` may not replace it.
    return OpenDocument(open_regular(location), format, view)


def list_folder(location: Path, wanted: LineRange) -> Result:
    first = wanted.first
    with scan_folder(location) as entries:
        names = sorted(
            printable(entry.name) + ("/\n" if os.path.isdir(location / entry.name) else "\n")
            for entry in islice(entries, FOLDER_ENTRIES)
        )
    if first > max(1, len(names)):
        raise ToolError(f"Offset {first} is past the end: the folder has {len(names):,} entries.")
    lines, has_more = fill_page(names[first - 1 :], wanted)
    total = f"{len(names):,}" if len(names) < FOLDER_ENTRIES else f"at least {FOLDER_ENTRIES:,}"
    return result("folder", lines, wanted, [continuation("Entries", first, lines, total)] if has_more else [])


def read_page(file: BinaryIO, wanted: LineRange, total: str | None = None) -> LinePage:
    """Reads the wanted lines that fit. `total` stands in for their number, if counting takes too long."""
    seek_line(file, first := wanted.first)
    lines, has_more = fill_page(lines_of(file), wanted)
    if not lines and first > 1:
        raise ToolError(f"Offset {first} is past the end: the file has {count_lines(file):,} lines.")
    if lines and shown_size(lines[0]) > PAGE_BYTES:
        note = f"Line {first} is cut; bash can show the rest. Use offset={first + 1} for the next line."
        return LinePage(lines, note, is_cut=True)
    return LinePage(lines, continuation("Lines", first, lines, total or f"{count_lines(file):,}") if has_more else None)


def text_result(page: LinePage, wanted: LineRange) -> Result:
    # A line that was cut may end in half a character.
    has_stray_bytes = any(STRAY_BYTE.search(line[:-3] if page.is_cut else line) for line in page.lines)
    lines = [head(valid(page.lines[0]), PAGE_BYTES) + "\n"] if page.is_cut else [valid(line) for line in page.lines]
    return result("text", lines, wanted, [NOT_UTF8] * has_stray_bytes + ([page.note] if page.note else []))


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
        yield decode(line).replace("\r\n", "\n")


def count_lines(file: BinaryIO) -> int:
    file.seek(0)
    count, last = 0, b"\n"
    while block := file.read(BLOCK):
        count, last = count + block.count(b"\n"), block
    return count + (not last.endswith(b"\n"))
