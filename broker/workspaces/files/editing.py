"""Opens a text file for the person's editor, and saves it in the form that it had."""

import codecs
import hashlib
import io
import os
import re
from collections import Counter, defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from broker.errors import ConflictError, ForbiddenError, RequestError, TooLargeError
from broker.workspaces.files import media_types, uploads
from broker.workspaces.files.access import FileAccess, ResolvedPath
from broker.workspaces.files.entries import Announce, create
from tools.common.text import MB, Text, human_size
from tools.documents.formats import is_pdf
from tools.errors import ToolError
from tools.files import disk
from tools.files.encoding import BOM, UTF8, EncodingArgument, exact_codec, is_binary

IfChanged = Literal["refuse", "copy", "replace"]

MAX_BYTES = 1 * MB
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
LINE_ENDING = re.compile(r"(\r\n|\r|\n)")
TOO_LARGE = f"Files of up to {human_size(MAX_BYTES)} can be edited here."
CHANGED = "This file has changed since you opened it."
DELETED = "This file was moved or deleted after you opened it."


class TextFormat(BaseModel, frozen=True, defer_build=True):
    encoding: EncodingArgument = UTF8
    has_bom: bool = False
    newline: Literal["\n", "\r\n", "\r"] = Field("\n", description="For new lines. Others keep their ending.")


class FileText(BaseModel, frozen=True, defer_build=True):
    text: Text = Field(description="With `\\n` for every line ending, and no byte order mark.")
    version: Text
    format: TextFormat = TextFormat()


class SavedText(BaseModel, frozen=True, defer_build=True):
    version: str
    copy_name: Text | None = Field(None, description="The new file beside it that holds one of two versions.")


def open_text(access: FileAccess, path: str, encoding: str | None) -> FileText:
    """Reads a file, unless saving it unchanged would alter a byte. Raises RequestError."""
    with access.find(path) as resolved:
        access.require_changeable(resolved.path)
        data = _content(resolved)
        if resolved.status and not resolved.status.st_mode & 0o222:
            raise ForbiddenError("This file is read-only.")
    if len(data) > MAX_BYTES:
        raise TooLargeError(TOO_LARGE)
    marked = next((codec for mark, codec in MARKS.items() if data.startswith(mark)), None)
    codec = exact_codec(encoding or marked, data)
    text = _decoded(data, codec)
    if is_pdf(data) or ("\0" in text if text is not None else is_binary(data) and not marked):
        raise RequestError("bad_file", "This is a binary file.")
    if text is None:
        raise RequestError("bad_encoding", f"This file is not in the encoding {codec}.")
    newline = next((ending for ending, _ in Counter(LINE_ENDING.findall(text)).most_common(1)), "\n")
    format = TextFormat(encoding=codec, has_bom=text.startswith(BOM), newline=newline)
    return FileText(text=LINE_ENDING.sub("\n", text.removeprefix(BOM)), version=_version(data), format=format)


def save_text(access: FileAccess, path: str, edited: FileText, if_changed: IfChanged, announce: Announce) -> SavedText:
    """Saves the text. Over a newer version, `copy` puts the text beside it, and `replace` puts that version there."""
    _restore_folders(access, access.resolve(path), if_changed, announce)
    with access.find(path) as resolved:
        access.require_changeable(resolved.path)
        old = _content(resolved) if resolved.status else None
        new = _encoded(edited, old or b"")
        saved = SavedText(version=_version(new), copy_name=None)
        if new == old:  # Such as a save that is repeated because its answer was lost.
            return saved
        if old is None or _version(old) != edited.version:
            if if_changed == "refuse" and old is None:
                raise ConflictError("deleted_elsewhere", DELETED)
            if if_changed == "refuse":
                raise ConflictError("changed_elsewhere", CHANGED)
            if old is not None:
                copy = _save_copy(access, resolved, new if if_changed == "copy" else None, announce)
                saved = SavedText(version=saved.version, copy_name=copy.name)
                if if_changed == "copy":
                    return saved

        def check(now: os.stat_result | None) -> None:
            if _stamp(now) != _stamp(resolved.status):
                raise ConflictError("changed_elsewhere", CHANGED)
            announce(str(resolved.path))

        try:
            disk.replace(resolved.path, new, check)
        except ToolError as error:
            raise ForbiddenError(str(error)) from None
        return saved


def _restore_folders(access: FileAccess, real: Path, if_changed: IfChanged, announce: Announce) -> None:
    """Makes the file's folders again if they are gone, so that the text can still be saved."""
    access.require_changeable(real)
    for folder in reversed(real.parents):
        if not os.path.lexists(folder):
            if if_changed == "refuse":
                raise ConflictError("deleted_elsewhere", DELETED)
            create(access, str(folder.parent), folder.name, "folder", announce)


def _content(resolved: ResolvedPath) -> bytes:
    with resolved.read() as file:
        return file.read(MAX_BYTES * 2)


def _save_copy(access: FileAccess, resolved: ResolvedPath, data: bytes | None, announce: Announce) -> Path:
    """Saves the data, or else the file's content, under a numbered name. It is as private as the file."""
    mode = resolved.status.st_mode & 0o777 if resolved.status else 0o666
    with resolved.read() if data is None else io.BytesIO(data) as content:
        return uploads.save(access, str(resolved.path), content, "rename", announce, mode=mode)


def _decoded(data: bytes, codec: str) -> str | None:
    with suppress(UnicodeError):
        if (text := data.decode(codec)).encode(codec) == data:
            return text
    return None


def _encoded(edited: FileText, old: bytes) -> bytes:
    format = edited.format
    codec = exact_codec(format.encoding, old)
    text = _with_endings(edited.text, (_decoded(old, codec) or "").removeprefix(BOM), format.newline)
    try:
        data = (BOM * format.has_bom + text).encode(codec)
    except UnicodeError as error:
        character = f"“{error.object[error.start]}”" if isinstance(error, UnicodeEncodeError) else "this text"
        raise RequestError("bad_encoding", f"Not saved: the encoding {codec} cannot hold {character}.") from None
    if len(data) >= MAX_BYTES * 2:
        raise TooLargeError(TOO_LARGE)
    return data


def _with_endings(text: str, old: str, newline: str) -> str:
    """Gives each line that stays the ending that it had."""
    pieces = LINE_ENDING.split(old)
    endings: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, ending in zip(pieces[::2], pieces[1::2], strict=False):
        endings[line].append(ending)
    *lines, last = LINE_ENDING.split(text)[::2]
    return "".join(line + (endings[line].popleft() if endings.get(line) else newline) for line in lines) + last


def _version(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _stamp(status: os.stat_result | None) -> str | None:
    return media_types.stamp(status) if status else None
