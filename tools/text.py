"""Text that every database, socket and provider accepts."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator

MAX_JSON_DEPTH = 64


def valid(text: str) -> str:
    """Replaces NUL and lone surrogates, and joins surrogate pairs that arrived in halves."""
    if not text.isascii():
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text.replace("\0", "\ufffd")


def valid_json(value: Any, depth: int = 0) -> Any:
    """The same for every string in a JSON value. What JSON cannot hold, or is nested too deep, becomes null."""
    if depth > MAX_JSON_DEPTH or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, str):
        return valid(value)
    if isinstance(value, dict):
        return {valid(str(key)): valid_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [valid_json(item, depth + 1) for item in value]
    return value


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, with a note on what lies between."""
    if len(text) <= limit:
        return text
    keep = max(0, limit - 50) // 2
    return f"{text[:keep]}\n[… {len(text) - 2 * keep:,} characters left out …]\n{text[len(text) - keep :]}"


def head(text: str, limit: int) -> str:
    """The start of valid text, within `limit` bytes of UTF-8."""
    return text.encode()[:limit].decode(errors="ignore")


def tail(text: str, limit: int) -> str:
    """The end of valid text, within `limit` bytes of UTF-8."""
    data = text.encode()
    return data[max(0, len(data) - limit) :].decode(errors="ignore")


Text = Annotated[str, BeforeValidator(valid_json)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(valid_json)]
