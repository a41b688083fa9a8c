"""Changes one member of a JSON document, and leaves its other text alone: comments, order, spacing and line ends."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tools.common.json_file import COMMENT, TRAILING_COMMA, blank

GAP = re.compile(r"[\s,:]*")
DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Member:
    name: str
    start: int
    value: int
    end: int


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Sets a member, and makes the objects above it. None removes it. The text must be valid."""
    bare = blank(blank(text, COMMENT), TRAILING_COMMA)
    opening = bare.index("{")
    for depth, name in enumerate(path):
        members, rest = _members(bare, opening), path[depth + 1 :]
        found = next((each for each in reversed(members) if each.name == name), None)
        if found and rest and bare[found.value] == "{":
            opening = found.value
            continue
        if value is None:
            # A name may occur twice, and the earlier one would take over.
            return put(_without(text, members, found), path, None) if found and not rest else text
        for inner in reversed(rest):
            value = {inner: value}
        if found:
            return text[: found.value] + _written(text, value, _indent_at(text, found.start)) + text[found.end :]
        return _with(text, opening, members, name, value)
    return text


def _members(bare: str, opening: int) -> list[Member]:
    def after_gap(at: int) -> int:
        return gap.end() if (gap := GAP.match(bare, at)) else at

    members, at = [], after_gap(opening + 1)
    while bare[at] != "}":
        name, name_end = DECODER.raw_decode(bare, at)
        members.append(Member(name, at, after_gap(name_end), DECODER.raw_decode(bare, after_gap(name_end))[1]))
        at = after_gap(members[-1].end)
    return members


def _with(text: str, opening: int, members: list[Member], name: str, value: Any) -> str:
    """Adds a member after the last one, and after any comment that follows that."""
    after = members[-1].end if members else opening + 1
    closing = blank(text, COMMENT).index("}", after)
    at, outer, newline = len(text[:closing].rstrip()), _indent_at(text, opening), _newline(text)
    is_on_one_line = bool(members) and "\n" not in text[opening : members[-1].start]
    indent = _indent_at(text, members[-1].start) if members and not is_on_one_line else outer + _step(text)
    key = json.dumps(name, ensure_ascii=False)
    if is_on_one_line and not text[after:closing].strip(" ,"):
        member = f" {key}: {json.dumps(value, ensure_ascii=False)}"
    else:
        ending = "" if "\n" in text[at:closing] else newline + outer
        member = f"{newline}{indent}{key}: {_written(text, value, indent)}{ending}"
    comma = "," if members and _comma_after(text, after) is None else ""
    return text[:after] + comma + text[after:at] + member + text[at:]


def _without(text: str, members: list[Member], member: Member) -> str:
    start, place = member.start, members.index(member)
    comma = _comma_after(text, member.end)
    head, tail = text[:start], text[member.end :] if comma is None else text[member.end : comma] + text[comma + 1 :]
    if comma is None and place and (earlier := _comma_after(text, members[place - 1].end)) is not None:
        head = head[:earlier] + head[earlier + 1 :]
    rest_of_line = re.match(r"[ \t]*\r?\n", tail)
    if rest_of_line and head.rstrip(" \t").endswith("\n"):
        return head.rstrip(" \t") + tail[rest_of_line.end() :]
    return head + tail.lstrip(" ") if comma is not None else head.rstrip(" ") + tail


def _comma_after(text: str, at: int) -> int | None:
    following = blank(text, COMMENT)[at:].lstrip()
    return len(text) - len(following) if following.startswith(",") else None


def _written(text: str, value: Any, indent: str) -> str:
    return json.dumps(value, ensure_ascii=False, indent=_step(text)).replace("\n", _newline(text) + indent)


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _step(text: str) -> str:
    return found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
