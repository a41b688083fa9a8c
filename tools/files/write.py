"""The `write` tool."""

import asyncio
from collections import defaultdict, deque
from functools import partial

from tools.base.context import Preview
from tools.base.result import Result
from tools.base.tool import Arguments, tool
from tools.base.traits import Proposal, Traits
from tools.common.masking import Masker
from tools.common.text import valid
from tools.errors import ToolError
from tools.files.changing import Original, Revision, change_file, propose_change
from tools.files.context import FileChanges
from tools.files.diff import describe_change
from tools.files.encoding import (
    BOM,
    GIVE_ENCODING,
    STRAY_BYTE,
    EncodingArgument,
    decode,
    decode_as,
    encode,
    exact_codec,
    is_binary,
    is_wide,
)
from tools.files.held_secrets import HeldSecrets
from tools.files.names import PathArgument, printable

MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")


def propose(context: Preview, arguments: Arguments) -> Proposal:
    revise = partial(
        apply_content, context.secrets.masker, printable(arguments["path"]), arguments["content"], arguments["encoding"]
    )
    return propose_change(context, "Replace", arguments["path"], revise)


@tool(Traits("write", changes_files="declared"), propose=propose)
async def write(
    context: FileChanges, path: PathArgument, content: str, encoding: EncodingArgument | None = None
) -> Result:
    """Create a file, with its folders, or replace all of its content."""
    name = printable(path)
    if path.endswith("/"):
        raise ToolError(f"{name} names a folder. Give the path of a file.")
    revise = partial(apply_content, context.secrets.masker, name, content, encoding)
    revision, view = await change_file(context, path, revise, is_whole=True)
    text = f"{'Created' if revision.old_text is None else 'Replaced'} {name} ({len(revision.data):,} bytes)."
    details = await asyncio.to_thread(describe_change, name, revision.old_text, revision.new_text)
    return Result(text + revision.note, details=details, view=view)


def apply_content(masker: Masker, name: str, content: str, encoding: str | None, original: Original | None) -> Revision:
    """Gives the content the file's byte order mark, line endings and secrets, which `read` does not show."""
    data = original.data if original else b""
    old = _old_text(name, data, valid(content), encoding)
    secrets = HeldSecrets(masker, name, old, [content], is_replaced=bool(old))
    new, note = secrets.hide(valid(content)), ""
    if "\r\n" in old and "\r\n" not in new and "\n" in new:  # A model that spells out line endings means them.
        new, note = _keep_line_endings(secrets.text.removeprefix(BOM), new), " Its CRLF line endings were kept."
    new = secrets.restore(new)
    # UTF-16 that came without a mark stays without.
    if old.startswith(BOM) or (encoding in MARKED_ENCODINGS and (not old or encoding == "utf-8-sig")):
        new = BOM + new.removeprefix(BOM)
    return Revision(old if original else None, new, encode(new, exact_codec(encoding, data)), note)


def _old_text(name: str, data: bytes, content: str, encoding: str | None) -> str:
    """Decodes the file that is replaced, and refuses a write that would damage it. Empty if it cannot be shown."""
    if encoding is None and is_binary(data) and not is_wide(data):
        return ""
    try:
        old = decode_as(name, data, encoding)
    except ToolError:
        if encoding is None:
            raise
        old = "" if is_binary(data) else decode(data)  # The file is converted to the encoding that was given.
    if STRAY_BYTE.search(old) and (encoding is None or "\ufffd" in content):
        raise ToolError(f"Not written: {name} is not UTF-8, and would be damaged. {GIVE_ENCODING}, to read and write.")
    return old


def _keep_line_endings(old: str, new: str) -> str:
    """Gives each line that stays its old ending, and each new line the file's most common one."""
    usual = "\r\n" if 2 * old.count("\r\n") >= old.count("\n") else "\n"
    endings: defaultdict[str, deque[str]] = defaultdict(deque)
    for line in old.split("\n")[:-1]:
        endings[line.removesuffix("\r")].append("\r\n" if line.endswith("\r") else "\n")
    *lines, last = new.split("\n")
    return "".join(line + (endings[line].popleft() if endings.get(line) else usual) for line in lines) + last
