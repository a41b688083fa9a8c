"""The `write` tool."""

from pathlib import Path

from tools.context import Context
from tools.files.diff import describe_change
from tools.files.disk import EDITABLE_BYTES, PathArgument, decode, is_binary, on_path, open_regular, replace
from tools.result import Result, ToolError
from tools.text import valid
from tools.tool import tool


@tool("write")
async def write(context: Context, path: PathArgument, content: str) -> Result:
    """Create a file, with its folders, or replace all of its content."""
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give the path of a file.")
    return await on_path(context, path, "write", lambda location: write_file(location, path, valid(content)))


def write_file(location: Path, path: str, content: str) -> Result:
    before, data = previous_text(location), content.encode()
    replace(location, data)
    text = f"{'Created' if before is None else 'Replaced'} {path} ({len(data):,} bytes)."
    # `read` shows neither, so the model cannot know that it dropped them.
    if before and "\r\n" in before and "\r\n" not in content:
        text += " It had CRLF line endings, and now has LF."
    if before and before.startswith("\ufeff") and not content.startswith("\ufeff"):
        text += " It had a byte order mark, and now has none."
    return Result(text, details=describe_change(path, before, content))


def previous_text(location: Path) -> str | None:
    """None if there is no file; empty if it is one that a diff cannot show."""
    try:
        with open_regular(location) as file:
            data = file.read(EDITABLE_BYTES + 1)
    except FileNotFoundError:
        return None
    return "" if len(data) > EDITABLE_BYTES or is_binary(data) else decode(data)
