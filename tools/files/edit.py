"""The `edit` tool."""

import asyncio
from functools import partial
from itertools import islice, pairwise
from typing import Annotated

from pydantic import BaseModel, Field

from tools.base.context import Preview
from tools.base.result import Result
from tools.base.tool import Arguments, tool
from tools.base.traits import Proposal, Traits
from tools.common.masking import Masker
from tools.common.text import Text
from tools.errors import ToolError
from tools.files.changing import Original, Revision, change_file, propose_change
from tools.files.context import FileChanges
from tools.files.diff import describe_change
from tools.files.encoding import BOM, GIVE_ENCODING, UTF8, EncodingArgument, decode_as, encode, exact_codec, is_utf8
from tools.files.held_secrets import HeldSecrets
from tools.files.matching import EditableText, Replacement
from tools.files.names import PathArgument, printable

LISTED_ERRORS = 5


class Edit(BaseModel, frozen=True, extra="forbid", defer_build=True):
    old: Text = Field(alias="oldText")
    new: Text = Field(alias="newText")
    everywhere: bool | None = Field(default=False, alias="replaceAll")


def propose(context: Preview, arguments: Arguments) -> Proposal:
    revise = partial(
        apply_edits, context.secrets.masker, printable(arguments["path"]), arguments["edits"], arguments["encoding"]
    )
    return propose_change(context, "Edit", arguments["path"], revise)


@tool(Traits("write", changes_files="declared"), propose=propose)
async def edit(
    context: FileChanges,
    path: PathArgument,
    edits: Annotated[list[Edit], Field(min_length=1, max_length=200)],
    encoding: EncodingArgument | None = None,
) -> Result:
    """Replace text in a file. Each oldText must occur exactly once in the file as it is now, unless replaceAll is set,
    and not overlap another. All edits apply, or none."""
    name = printable(path)
    revise = partial(apply_edits, context.secrets.masker, name, edits, encoding)
    revision, view = await change_file(context, path, revise, is_whole=False)
    details = await asyncio.to_thread(describe_change, name, revision.old_text, revision.new_text)
    text = f"Edited {name}: +{details['added']} -{details['removed']} lines.{revision.note}"
    return Result(text, details=details, view=view)


def apply_edits(
    masker: Masker, name: str, edits: list[Edit], encoding: str | None, original: Original | None
) -> Revision:
    """Applies the edits to a file's content, and keeps every other byte."""
    if original is None:
        raise FileNotFoundError
    data, codec = original.data, exact_codec(encoding, original.data)
    before = decode_as(name, data, encoding)
    if encode(before, codec) != data:
        raise ToolError(f"Nothing was changed: saving {name} in the encoding {encoding} would alter other bytes.")
    if not all(each.new.replace("\ufffd", "").isascii() for each in edits):
        _require_one_encoding(name, data, encoding)
    bom = BOM if before.startswith(BOM) else ""
    text, places = _edit_around_secrets(masker, name, before.removeprefix(bom), edits)
    after = bom + text
    if after == before:
        raise ToolError("Nothing was changed: newText is the same as what the file has.")
    remark = f" Replaced in {places:,} place{'s' * (places > 1)}." if any(each.everywhere for each in edits) else ""
    return Revision(before, after, encode(after, codec), remark)


def _edit_around_secrets(masker: Masker, name: str, text: str, edits: list[Edit]) -> tuple[str, int]:
    secrets = HeldSecrets(masker, name, text, [it for each in edits for it in (each.old, each.new)], is_replaced=False)
    edits = [each.model_copy(update={"old": secrets.hide(each.old), "new": secrets.hide(each.new)}) for each in edits]
    try:
        edited, places = make_edits(EditableText(secrets.text), edits)
    except ToolError as error:
        raise ToolError(secrets.describe(str(error))) from None
    return secrets.restore(edited), places


def _require_one_encoding(name: str, data: bytes, encoding: str | None) -> None:
    """Refuses to add text beyond ASCII in another encoding than the file has."""
    if encoding is None and not is_utf8(data):
        raise ToolError(f"Nothing was changed: {name} is not UTF-8, and newText is not ASCII. {GIVE_ENCODING}.")
    if exact_codec(encoding, data) != UTF8 and b"\0" not in data and not data.isascii() and is_utf8(data):
        raise ToolError(f"Nothing was changed: {name} is UTF-8, not {encoding}. Leave the encoding out.")


def make_edits(document: EditableText, edits: list[Edit]) -> tuple[str, int]:
    """Returns the edited text, and how many places were replaced. Raises ToolError with the first few faults."""
    found: list[tuple[int, Replacement]] = []
    errors = []
    for number, each in enumerate(edits, 1):
        try:
            found += [(number, replacement) for replacement in _locate(document, each)]
        except ToolError as error:
            errors.append(f"Edit {number}: {error}" if len(edits) > 1 else str(error))
            if len(errors) == LISTED_ERRORS:
                break
    found.sort(key=lambda each: each[1].start)
    overlaps = ((one, other, later) for (one, earlier), (other, later) in pairwise(found) if later.start < earlier.end)
    errors += [
        f"Edits {one} and {other} overlap at line {document.line_at(later.start)}. Merge them into one."
        for one, other, later in islice(overlaps, LISTED_ERRORS)
    ]
    if errors:
        raise ToolError("\n".join(["Nothing was changed.", *errors[:LISTED_ERRORS]]))
    pieces, done = [], 0
    for _, replacement in found:
        pieces += [document.text[done : replacement.start], replacement.text]
        done = replacement.end
    return "".join([*pieces, document.text[done:]]), len(found)


def _locate(document: EditableText, each: Edit) -> list[Replacement]:
    """Finds the places that an edit means."""
    old, new = each.old, each.new
    if old.startswith(BOM) and BOM not in document.text:  # copied from `cat`, which shows the mark
        old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if not old and document.text:
        raise ToolError("oldText is empty. Give the text to replace, or use write for the whole file.")
    return document.every_replacement(old, new) if each.everywhere and old else [document.replacement(old, new)]
