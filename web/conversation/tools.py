"""What each tool's call says in its one line, and shows when it is opened. Arguments and details can be anything."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from markupsafe import Markup

from broker import events as e
from broker.blocks import ToolCall
from broker.state import as_title
from web.conversation import figures, listing, terminal
from web.highlight import highlight, language_of
from web.templating import macro

T = TypeVar("T")

TEMPLATE = "conversation/calls.html"
SUBJECT_LENGTH = 160
LONGEST_INPUT = 200_000


@dataclass(frozen=True)
class Call:
    """A call and how far it has come."""

    asked_in: int
    answer: e.AssistantMessage
    block: ToolCall
    started_at: datetime | None = None
    result: e.ToolResult | None = None
    result_seq: int | None = None

    def argument(self, name: str) -> str:
        return _of_kind(self.block.arguments.get(name), str) or ""

    def detail(self, name: str, kind: type[T]) -> T | None:
        return _of_kind(self.result.details.get(name), kind) if self.result else None

    @property
    def has_succeeded(self) -> bool:
        return self.result is not None and not self.result.is_error


@dataclass(frozen=True)
class Summary:
    label: str
    icon: str
    subject: str = ""
    path: str = ""
    facts: tuple[str | None, ...] = ()
    change: tuple[int, int] | None = None
    is_code: bool = True
    stands_out: bool = False
    """Whether it stays in view when the calls around it are folded."""


@dataclass(frozen=True)
class Presenter:
    summary: Callable[[Call], Summary]
    body: Callable[[Call], Iterator[Markup]]


def presenter(call: Call) -> Presenter:
    return GENERIC if call.block.malformed is not None else PRESENTERS.get(call.block.name, GENERIC)


def line(text: str) -> str:
    return as_title(text, SUBJECT_LENGTH)


def _of_kind(value: Any, kind: type[T]) -> T | None:
    return value if isinstance(value, kind) else None


# Summaries


def _shell(call: Call) -> Summary:
    seconds = call.detail("seconds", float) or call.detail("seconds", int)
    took = figures.duration(seconds) if seconds and seconds >= 0.05 else None
    return Summary("Shell", "terminal", line(call.argument("command")), facts=(call.detail("outcome", str), took))


def _read(call: Call) -> Summary:
    path, kind = call.argument("path"), call.detail("kind", str)
    first, lines = call.detail("first_line", int) or 1, call.detail("lines", int)
    if kind == "folder":
        return Summary("List", "folder", path=path, facts=(figures.count(lines or 0, "entry", "entries"),))
    if lines is None:
        return Summary("Read", "image" if kind == "picture" else "file", path=path)
    extent = figures.count(lines, "line") if first == 1 else f"lines {first:,}–{first + lines - 1:,}"
    return Summary("Read", "file", path=path, facts=(extent,))


def _change(call: Call) -> Summary:
    counts = (call.detail("added", int) or 0, call.detail("removed", int) or 0)
    label = "Create" if call.detail("created", bool) else call.block.name.title()
    return Summary(label, "edit", path=call.argument("path"), change=counts if any(counts) else None)


def _search(call: Call) -> Summary:
    is_grep, matches, where = call.block.name == "grep", call.detail("matches", int), call.argument("path")
    found = None
    if matches is not None:
        found = figures.count(matches, "match", "matches") if is_grep else figures.count(matches, "file")
        found = found.replace(" ", "+ ") if call.detail("truncated", bool) else found
    subject = call.argument("pattern") + ("" if where in ("", ".") else f" in {where}")
    return Summary("Search" if is_grep else "Find", "search", line(subject), facts=(found,))


def _ask(call: Call) -> Summary:
    question = line(call.argument("question").replace("**", "").replace("`", ""))
    return Summary("Ask", "question", question, is_code=False, stands_out=True)


def _jobs(call: Call) -> Summary:
    subject = line(f"{call.argument('action')} {call.argument('id')}")
    return Summary("Jobs", "terminal", subject, facts=(call.detail("outcome", str),))


def _skill(call: Call) -> Summary:
    action, found = call.argument("action"), call.detail("skills", int)
    label = {"list": "List skills", "create": "Create skill", "update": "Update skill", "delete": "Delete skill"}
    facts = (None if found is None else figures.count(found, "skill"),)
    return Summary(
        label.get(action, "Skill"), "book", line(call.argument("name")), facts=facts, stands_out=action != "list"
    )


def _generic(call: Call) -> Summary:
    values = (str(value)[:SUBJECT_LENGTH] for value in call.block.arguments.values() if isinstance(value, str | int))
    name = as_title(call.block.name, 40) or "Tool"
    return Summary(name[0].upper() + name[1:], "tool", line(" ".join(values)))


# Bodies


def _input(text: str, language: str) -> Markup:
    cut = text if len(text) <= LONGEST_INPUT else f"{text[:LONGEST_INPUT]}\n[… {figures.size(len(text))} in all]"
    return macro(TEMPLATE, "input")(highlight(cut, language))


def _arguments(call: Call) -> Iterator[Markup]:
    if call.block.malformed is not None:
        yield _input(call.block.malformed, "")
    elif call.block.arguments:
        text = json.dumps(call.block.arguments, ensure_ascii=False)
        is_short = len(text) <= 80
        yield _input(text if is_short else json.dumps(call.block.arguments, ensure_ascii=False, indent=2), "json")


def _output(call: Call) -> Iterator[Markup]:
    if call.result is None:
        return
    text = call.result.text
    if ansi := call.detail("ansi", str):
        verdict = text.rpartition("\n\n")[2]
        text = f"{ansi}\x1b[0m\n\n{verdict}" if call.result.is_error and verdict.startswith("[") else ansi
    yield macro(TEMPLATE, "output")(terminal.render(text))


def _plain_body(call: Call) -> Iterator[Markup]:
    yield from _arguments(call)
    yield from _output(call)


def _shell_body(call: Call) -> Iterator[Markup]:
    command = call.argument("command")
    yield from [_input(command, "bash")] if command else _arguments(call)
    yield from _output(call)


def _ask_body(call: Call) -> Iterator[Markup]:
    yield from [_input(call.argument("question"), "markdown")] if call.has_succeeded else _arguments(call)
    yield from _output(call)


def _read_body(call: Call) -> Iterator[Markup]:
    count = call.detail("lines", int)
    if not (call.result and count and call.detail("kind", str) == "text"):
        yield from _plain_body(call)
        return
    lines, language = call.result.text.split("\n"), language_of(call.argument("path"))
    numbered = listing.of_text("\n".join(lines[:count]), language, call.detail("first_line", int) or 1)
    notes = [listing.Line("note", None, note) for note in lines[count:] if note]
    yield macro(TEMPLATE, "listing")(numbered + notes)


def _change_body(call: Call) -> Iterator[Markup]:
    lines = listing.of_diff(call.detail("diff", str) or "", language_of(call.argument("path")))
    yield from [macro(TEMPLATE, "listing")(lines)] if lines and call.has_succeeded else _plain_body(call)


GENERIC = Presenter(_generic, _plain_body)
PRESENTERS = {
    "ask": Presenter(_ask, _ask_body),
    "bash": Presenter(_shell, _shell_body),
    "edit": Presenter(_change, _change_body),
    "find": Presenter(_search, _plain_body),
    "grep": Presenter(_search, _plain_body),
    "jobs": Presenter(_jobs, _plain_body),
    "read": Presenter(_read, _read_body),
    "skill": Presenter(_skill, _plain_body),
    "write": Presenter(_change, _change_body),
}
