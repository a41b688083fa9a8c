"""Makes text valid for every database, socket and provider, shortens it, and formats sizes."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

KB, MB, GB = 10**3, 10**6, 10**9
KIB, MIB = 2**10, 2**20
MAX_JSON_DEPTH = 64


def valid(text: str) -> str:
    """Replaces NUL and lone surrogates, and joins surrogate pairs that arrived in halves."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


def valid_json(value: Any, depth: int = 0) -> Any:
    """Makes every string in a JSON value valid. What JSON cannot hold, or is nested too deep, becomes null."""
    if depth > MAX_JSON_DEPTH or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, str):
        return valid(value)
    if isinstance(value, dict):
        return {valid(str(key)): valid_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [valid_json(item, depth + 1) for item in value]
    return value


def human_size(size: int) -> str:
    """Formats a number of bytes: `512 B`, `40 KB`, `1.5 MB`."""
    if size < KB:
        return f"{size} B"
    if round(size / KB) < 1000:
        return f"{round(size / KB)} KB"
    scaled, unit = (size / MB, "MB") if round(size / MB, 1) < 1000 else (size / GB, "GB")
    return f"{scaled:,.1f}".removesuffix(".0") + f" {unit}"


def binary_size(limit: int) -> str:
    """Formats a limit that is a whole number of binary units: `256 KiB`, `2 MiB`."""
    return f"{limit // MIB} MiB" if limit % MIB == 0 else f"{limit // KIB} KiB"


def clip(text: str, limit: int) -> str:
    """Returns at most `limit` characters: the text, or its start and an ellipsis."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def one_line(text: str, limit: int) -> str:
    """Collapses white space and clips the result, for a title or a preview. It reads only the start of a long text."""
    return clip(" ".join(valid(text.lstrip()[: limit * 20]).split()), limit)


def shorten(text: str, limit: int) -> str:
    """Returns at most `limit` characters: the text, or its start and its end around a note on what is left out."""
    if len(text) <= limit:
        return text
    keep = max(0, limit - 50) // 2
    return f"{text[:keep]}\n[… {len(text) - 2 * keep:,} characters left out …]\n{text[len(text) - keep :]}"


def some_of(names: Sequence[str], limit: int = 5) -> str:
    """Lists the first few names for a message, and says how many more there are."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return valid(", ".join(names[:limit])) + rest


def head(text: str, limit: int) -> str:
    """Returns the start of valid text, within `limit` bytes of UTF-8."""
    return text.encode()[:limit].decode(errors="ignore")


def tail(text: str, limit: int) -> str:
    """Returns the end of valid text, within `limit` bytes of UTF-8."""
    data = text.encode()
    return data[max(0, len(data) - limit) :].decode(errors="ignore")


Text = Annotated[str, BeforeValidator(valid_json)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(valid_json)]
