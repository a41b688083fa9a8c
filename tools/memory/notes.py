"""Changes the text of a memory file. A change names whole lines, so it applies whatever else has changed meanwhile."""

import re
from dataclasses import dataclass
from typing import Literal

from tools.common.text import KB, shorten
from tools.errors import ToolError

Scope = Literal["user", "project"]

MAX_BYTES = 500 * KB
BULLET = re.compile(r"^[-*+] +")
QUOTED_CHARACTERS = 8000


@dataclass(frozen=True)
class Change:
    """Puts the lines `after` in place of the lines `before`. Either may be empty."""

    before: str
    after: str

    @property
    def inverse(self) -> "Change":
        return Change(self.after, self.before)

    def apply(self, text: str) -> str | None:
        """Returns the changed text, or None if the lines to replace are not there."""
        lines = f"\n{tidy(text)}"
        if not self.before:
            return tidy(text if f"\n{self.after}\n" in lines else f"{lines}{self.after}")
        start, found, end = lines.rpartition(f"\n{self.before}\n")
        return tidy("\n".join([start, *filter(None, [self.after]), end])) if found else None


def tidy(text: str) -> str:
    """Returns the text with plain line ends, no space before them, and exactly one after its last line."""
    text = "\n".join(line.rstrip() for line in re.split(r"\r\n?|\n", text)).strip("\n")
    return text and f"{text}\n"


def as_note(text: str) -> str:
    """Formats a text as one item of a Markdown list."""
    return tidy("- " + BULLET.sub("", tidy(text).strip()).replace("\n", "\n  ")).removesuffix("\n")


def adding(text: str, note: str) -> Change | None:
    """Returns the change that adds a note, or None if the text has it already."""
    change = Change("", as_note(note))
    return None if change.apply(text) == tidy(text) else change


def replacing(text: str, old: str, new: str | None) -> Change:
    """Returns the change that replaces `old`, or with None removes the note that holds it. Raises ToolError."""
    old = tidy(old).strip()
    places = list(re.finditer(r"\s+".join(map(re.escape, old.split())), text))
    whole = [it for it in places if BULLET.sub("", _note_around(text, it)) == BULLET.sub("", it[0])]
    if not places:
        raise ToolError(f"`old` is not there. This memory holds:\n{shorten(text, QUOTED_CHARACTERS) or 'nothing'}")
    if places[1:] and not whole:
        notes = "\n".join(dict.fromkeys(_note_around(text, it) for it in places[:20]))
        raise ToolError(f"`old` occurs {len(places)} times. Quote more of one:\n{shorten(notes, QUOTED_CHARACTERS)}")
    place = (whole or places)[0]
    note = _note_around(text, place)
    if new is None:
        return Change(note, "")
    if whole and BULLET.match(note):
        return Change(note, as_note(new))
    return Change(note, tidy(note.replace(place[0], new.strip(), 1)).removesuffix("\n"))


def merge(base: str, edited: str, current: str) -> str:
    """Returns the person's edit of `base`, together with the lines that others have added and removed since."""
    known, theirs = set(tidy(base).splitlines()), tidy(current).splitlines()
    removed = known - {*theirs, ""}
    kept = [line for line in tidy(edited).splitlines() if line not in removed]
    present = {*known, *kept, ""}
    return tidy("\n".join([*kept, *(line for line in theirs if line not in present)]))


def _note_around(text: str, place: re.Match[str]) -> str:
    """Returns the lines that a match touches, with the indented ones that continue them."""
    start = text.rfind("\n", 0, place.start()) + 1
    while start and re.match(r" +(?![-*+] )\S", text[start : start + 20]):
        start = text.rfind("\n", 0, start - 1) + 1
    rest = re.compile(r".*(?:\n+ +(?![-*+] )\S.*)*").match(text, place.end())
    return text[start : rest.end() if rest else place.end()]
