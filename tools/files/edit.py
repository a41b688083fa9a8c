"""The `edit` tool."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from tools.context import Context
from tools.files.diff import describe_change
from tools.files.disk import (
    EDITABLE_BYTES,
    PathArgument,
    decode,
    encode,
    is_binary,
    not_text,
    on_path,
    open_regular,
    replace,
)
from tools.files.matching import Document, Replacement
from tools.result import Result, ToolError
from tools.text import Text, human_size
from tools.tool import tool

BOM = "\ufeff"
LISTED_FAULTS = 5


class Edit(BaseModel, frozen=True, extra="forbid"):
    old: Text = Field(alias="oldText")
    new: Text = Field(alias="newText")


@tool("write")
async def edit(
    context: Context, path: PathArgument, edits: Annotated[list[Edit], Field(min_length=1, max_length=200)]
) -> Result:
    """Replace text in a file. Each oldText must occur exactly once in the file as it is now, and not overlap another.
    All edits apply, or none."""
    return await on_path(context, path, "write", lambda location: edit_file(location, path, edits))


def edit_file(location: Path, path: str, edits: list[Edit]) -> Result:
    before, after = edited(location, path, edits)
    replace(location, encode(after))
    details = describe_change(path, before, after)
    return Result(f"Edited {path}: +{details['added']} -{details['removed']} lines.", details=details)


def edited(location: Path, path: str, edits: list[Edit]) -> tuple[str, str]:
    """The file's text as it is, and as the edits would leave it."""
    with open_regular(location) as file:
        data = file.read(EDITABLE_BYTES + 1)
    if is_binary(data):
        raise not_text(path, data)
    if len(data) > EDITABLE_BYTES:
        raise ToolError(f"{path} is over {human_size(EDITABLE_BYTES)}, too large to edit. Use sed or a script in bash.")
    before = decode(data)
    bom = BOM if before.startswith(BOM) else ""
    after = bom + apply(Document(before.removeprefix(bom)), edits)
    if after == before:
        raise ToolError("Nothing was changed: newText is the same as what the file has.")
    return before, after


def apply(document: Document, edits: list[Edit]) -> str:
    found: list[tuple[int, Replacement]] = []
    faults = []
    for number, each in enumerate(edits, 1):
        try:
            found.append((number, locate(document, each)))
        except ToolError as fault:
            faults.append(f"Edit {number}: {fault}" if len(edits) > 1 else str(fault))
            if len(faults) == LISTED_FAULTS:
                break
    found.sort(key=lambda each: each[1].start)
    faults += [
        f"Edits {one} and {other} overlap at line {document.line_at(later.start)}. Merge them into one."
        for (one, earlier), (other, later) in pairwise(found)
        if later.start < earlier.end
    ]
    if faults:
        raise ToolError("\n".join(["Nothing was changed.", *faults[:LISTED_FAULTS]]))
    pieces, done = [], 0
    for _, replacement in found:
        pieces += [document.text[done : replacement.start], replacement.text]
        done = replacement.end
    return "".join([*pieces, document.text[done:]])


def locate(document: Document, each: Edit) -> Replacement:
    old, new = each.old, each.new
    if old.startswith(BOM) and BOM not in document.text:  # copied from `cat`, which shows the mark
        old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if not old and document.text:
        raise ToolError("oldText is empty. Give the text to replace, or use write for the whole file.")
    return document.replacement(old, new)
