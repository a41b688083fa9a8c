"""A JSON file that a person edits while the server runs."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from tools.common import json_text
from tools.common.text import MB, human_size, one_line, valid_json

MAX_BYTES = 4 * MB
STRING = r'"(?:\\.|[^"\\\n])*+"?'
COMMENT = re.compile(rf"({STRING})|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
TRAILING_COMMA = re.compile(rf"({STRING})|,(?=\s*+[}}\]])")

T = TypeVar("T")
Stamp = tuple[int, int, int] | None


def stamp_of(path: Path) -> Stamp:
    """Returns a value that changes when the file does, or None if there is no file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return 0, 0, 0
    return status.st_ino, status.st_ctime_ns, status.st_size


class JsonFile(Generic[T]):
    """Keeps the last good content while the file is broken, and says what is wrong with it."""

    def __init__(self, path: Path, parse: Callable[[dict[str, Any]], T], missing: T) -> None:
        self.path = path
        self.content = missing
        self.problem: str | None = None
        self._parse = parse
        self._missing = missing
        self._stamp: Stamp = None

    def changed(self) -> bool:
        return stamp_of(self.path) != self._stamp

    def read(self) -> None:
        """Loads the file again if it has changed."""
        if (stamp := stamp_of(self.path)) == self._stamp:
            return
        try:
            self.content, self.problem = (
                self._missing if stamp is None else self._parse(parse(read_bytes(self.path))),
                None,
            )
        except (OSError, ValueError, RecursionError) as error:
            self.problem = f"{self.path}: {explain(error)}"
        self._stamp = stamp


def explain(error: Exception) -> str:
    """Describes an error in one line that says where it is. It never quotes a value, which may be a key."""
    match error:
        case ValidationError():
            first = error.errors()[0]
            place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
            wanted = "should be an object" if first["type"] in ("model_type", "dict_type") else first["msg"]
            line = f"{place.lstrip('.')} {wanted.removeprefix('Value error, ').removeprefix('Input ')}"
            line = line.replace("Field required", "is missing")
        case json.JSONDecodeError():
            line = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
            line += ". One pair of braces should enclose the whole file" if error.msg == "Extra data" else ""
        case UnicodeError():
            line = "is not UTF-8 text; save it as UTF-8"
        case RecursionError():
            line = "is nested too deeply"
        case OSError():
            line = f"cannot be read: {error.strerror}"
        case _:
            line = str(error)
    return one_line(line, 300)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError("is not a file")
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def parse(data: bytes) -> dict[str, Any]:
    """Reads an object as people save it, with comments and trailing commas. Raises ValueError."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"is larger than {human_size(MAX_BYTES)}")
    text = data.decode(json.detect_encoding(data))
    if not text.strip():
        raise ValueError("is empty")
    text = blank(blank(text, COMMENT), TRAILING_COMMA)
    content = valid_json(json_text.parse(text, is_document=True, object_pairs_hook=_object))
    if not isinstance(content, dict):
        raise ValueError("should hold an object")
    return content


def blank(text: str, pattern: re.Pattern[str]) -> str:
    """Turns comments or trailing commas into spaces, so that everything else keeps its line and column."""
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds an object, and refuses a name that occurs twice: one entry would silently replace the other."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if (earlier := fields.get(name)) and isinstance(earlier, dict) and earlier != value:
            raise ValueError(f'has "{name[:60]}" twice. Rename one, or merge them')
        fields[name] = value
    return fields
