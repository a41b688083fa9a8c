"""Lists the forms in which a secret may show up: as it is, escaped, or encoded."""

import base64
import html
import json
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

SHORTEST_LINE = 16
"""A shorter line of a secret, such as a closing brace, also occurs elsewhere."""
BASE64_WIDTHS = (76, 64)
HEX_WIDTH = 60
URL_SAFE = str.maketrans("+/", "-_")


def spellings(value: str) -> dict[str, str]:
    """Returns a value's distinct forms by their labels, such as `url` or `base64-2`. The value's own label is empty."""
    found = {value: ""}
    for kind, forms in (
        ("line", _lines(value)),
        ("url", _in_addresses(value)),
        ("escaped", _escaped(value)),
        ("base64", _base64(value.encode())),
        ("hex", _hex(value.encode())),
    ):
        new = [form for form in dict.fromkeys(forms) if form not in found]
        found |= {form: kind if number == 1 else f"{kind}-{number}" for number, form in enumerate(new, 1)}
    return {label: form for form, label in found.items()}


def _lines(value: str) -> Iterator[str]:
    """Yields each line alone, as a diff or a numbered listing shows it."""
    for line in map(str.strip, value.splitlines()):
        if len(line) >= SHORTEST_LINE and not line.startswith("-----"):
            yield line


def _in_addresses(value: str) -> Iterator[str]:
    yield from (quote(value, safe=safe) for safe in ("", "/", "!*'()"))
    yield quote_plus(value)
    yield quote_plus(value, safe="*").replace("~", "%7E")  # as a browser sends a form


def _escaped(value: str) -> Iterator[str]:
    """Yields the value inside a string of JSON, of HTML and of the shell."""
    for in_json in (json.dumps(value, ensure_ascii=each)[1:-1] for each in (True, False)):
        yield from (in_json, in_json.replace("/", "\\/"))
    yield from (html.escape(value).replace("&#x27;", each) for each in ("&#x27;", "&#39;", "&#039;", "'"))
    yield html.escape(value, quote=False)
    yield value.replace("'", "'\\''")


def _base64(data: bytes) -> Iterator[str]:
    """Yields the characters that depend on the data alone, for each of its three positions in a longer text."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        core = encoded[-(-offset * 8 // 6) : (offset + len(data)) * 8 // 6]
        yield from (core, core.translate(URL_SAFE))
        if offset == 0:
            yield from (_wrapped(core, width) for width in BASE64_WIDTHS)


def _hex(data: bytes) -> Iterator[str]:
    yield from (data.hex(), data.hex().upper(), _wrapped(data.hex(), HEX_WIDTH))


def _wrapped(text: str, width: int) -> str:
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))
