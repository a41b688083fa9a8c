"""Finds the fenced code in Markdown, where an import or a shell line is only an example."""

import re
from collections.abc import Iterator

FENCE = re.compile(r"[ \t]*(`{3,}+(?!.*`)|~{3,})(.*)\n?")


def pieces(text: str) -> Iterator[tuple[str | None, str]]:
    """Yields prose with None, and the inside of each fenced block with the word after its opening fence."""
    opening, info = "", None
    lines: list[str] = []
    for line in text.splitlines(keepends=True):
        fence = FENCE.fullmatch(line)
        if fence and (not opening or (fence[1].startswith(opening) and not fence[2].strip())):
            yield info, "".join(lines)
            opening, info = ("", None) if opening else (fence[1], fence[2].strip())
            lines = []
        else:
            lines.append(line)
    yield info, "".join(lines)


def without_fences(text: str) -> str:
    return "\n".join(piece for info, piece in pieces(text) if info is None)
