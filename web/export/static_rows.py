"""Takes out of the page's own rows whatever needs a script or a signed-in browser."""

import re
from collections.abc import Iterable

from web.text.markdown import REMOTE

# Text and attributes are escaped, so every `<` and `>` in a row belongs to one of the renderer's own tags.
CONTROL = re.compile(r"<(button|form)\b.*?</\1>", re.DOTALL)
TAG = re.compile(r"<(a|details|div|article)\b([^>]*)>")
PICTURE = re.compile(r"<img\b([^>]*)>")
ATTRIBUTE = re.compile(r"""([\w-]+)(?:=("[^"]*"|'[^']*'))?""")
KEPT_ATTRIBUTES = ("class", "dir", "title", "rel", "aria-label", "tabindex", "data-tool")


def pieces(rows: Iterable[str]) -> list[str]:
    """Returns the rows' HTML, split so that every second piece is what stood inside an `<img>` tag."""
    return PICTURE.split("".join(TAG.sub(_static_tag, CONTROL.sub("", row)) for row in rows))


def attributes(tag: str) -> dict[str, str]:
    """Returns a tag's attributes, with their values still escaped."""
    return {name: value[1:-1] for name, value in ATTRIBUTE.findall(tag)}


def _static_tag(tag: re.Match[str]) -> str:
    given = attributes(tag[2])
    kept = {name: value for name, value in given.items() if name in KEPT_ATTRIBUTES}
    if "class" in kept:
        kept["class"] = " ".join(name for name in kept["class"].split() if name != "match")
    if REMOTE.match(given.get("href", "")):
        kept["href"] = given["href"]
    return f"<{tag[1]}" + "".join(f' {name}="{value}"' for name, value in kept.items()) + ">"
