"""Presents each tool's calls: the one-line summary, and the body that shows when it is opened."""

from collections.abc import Iterator

from markupsafe import Markup

from tools.common.text import one_line
from web import formatting
from web.conversation import browser, code_lines, desktop, memory_calls, planning, terminal_calls, web_calls
from web.conversation.presenter import (
    SUBJECT_LENGTH,
    TEMPLATE,
    CallSummary,
    Presenter,
    ShownCall,
    arguments,
    input_text,
    line,
    output,
    plain_body,
)
from web.templating import macro
from web.text.highlight import language_of


def presenter(call: ShownCall) -> Presenter:
    return GENERIC if call.block.malformed is not None else PRESENTERS.get(call.block.name, GENERIC)


# Summaries


def _shell(call: ShownCall) -> CallSummary:
    seconds = call.detail("seconds", float) or call.detail("seconds", int)
    took = formatting.duration(seconds) if seconds and seconds >= 0.05 else None
    return CallSummary("Shell", "terminal", line(call.argument("command")), facts=(call.detail("outcome", str), took))


def _read(call: ShownCall) -> CallSummary:
    path, kind = call.argument("path"), call.detail("kind", str)
    first, lines = call.detail("first_line", int) or 1, call.detail("lines", int)
    if kind == "folder":
        return CallSummary("List", "folder", path=path, facts=(formatting.count(lines or 0, "entry", "entries"),))
    if lines is None:
        return CallSummary("Read", "image" if kind == "picture" else "file", path=path)
    extent = formatting.count(lines, "line") if first == 1 else f"lines {first:,}–{first + lines - 1:,}"
    return CallSummary("Read", "file", path=path, facts=(extent,))


def _change(call: ShownCall) -> CallSummary:
    counts = (call.detail("added", int) or 0, call.detail("removed", int) or 0)
    label = "Create" if call.detail("created", bool) else call.block.name.title()
    return CallSummary(label, "edit", path=call.argument("path"), change=counts if any(counts) else None)


def _search(call: ShownCall) -> CallSummary:
    is_grep, matches, where = call.block.name == "grep", call.detail("matches", int), call.argument("path")
    found = None
    if matches is not None:
        counts_lines = is_grep and call.argument("output") in ("", "lines")
        found = formatting.count(matches, "match", "matches") if counts_lines else formatting.count(matches, "file")
        found = found.replace(" ", "+ ") if call.detail("truncated", bool) else found
    subject = call.argument("pattern") + ("" if where in ("", ".") else f" in {where}")
    return CallSummary("Search" if is_grep else "Find", "search", line(subject), facts=(found,))


def _ask(call: ShownCall) -> CallSummary:
    question = line(call.argument("question").replace("**", "").replace("`", ""))
    return CallSummary("Ask", "question", question, is_code=False, stands_out=True)


def _jobs(call: ShownCall) -> CallSummary:
    subject = line(f"{call.argument('action')} {call.argument('id')}")
    return CallSummary("Jobs", "terminal", subject, facts=(call.detail("outcome", str),))


def _skill(call: ShownCall) -> CallSummary:
    action, found = call.argument("action"), call.detail("skills", int)
    label = {"list": "List skills", "create": "Create skill", "update": "Update skill", "delete": "Delete skill"}
    facts = (None if found is None else formatting.count(found, "skill"),)
    return CallSummary(
        label.get(action, "Skill"), "book", line(call.argument("name")), facts=facts, stands_out=action != "list"
    )


def _task(call: ShownCall) -> CallSummary:
    subject = line(call.argument("description") or call.argument("prompt"))
    return CallSummary("Task", "fork", subject, facts=(call.detail("outcome", str),), is_code=False)


def _find_tools(call: ShownCall) -> CallSummary:
    return CallSummary("Look up tools", "tool", line(call.argument("query")))


def _generic(call: ShownCall) -> CallSummary:
    values = (str(value)[:SUBJECT_LENGTH] for value in call.block.arguments.values() if isinstance(value, str | int))
    name = one_line(call.block.name, 40) or "Tool"
    return CallSummary(name[0].upper() + name[1:], "tool", line(" ".join(values)))


def _schedule(call: ShownCall) -> CallSummary:
    label = {"list": "List schedules", "remove": "Remove schedule"}.get(call.argument("action"), "Schedule")
    subject = call.argument("prompt") or call.argument("id")
    return CallSummary(label, "clock", line(subject), is_code=False)


# Bodies


def _shell_body(call: ShownCall) -> Iterator[Markup]:
    command = call.argument("command")
    yield from [input_text(command, "bash")] if command else arguments(call)
    yield from output(call)


def _ask_body(call: ShownCall) -> Iterator[Markup]:
    yield from [input_text(call.argument("question"), "markdown")] if call.has_succeeded else arguments(call)
    yield from output(call)


def _task_body(call: ShownCall) -> Iterator[Markup]:
    yield from [input_text(call.argument("prompt"), "markdown")] if call.argument("prompt") else arguments(call)
    yield from output(call)


def _read_body(call: ShownCall) -> Iterator[Markup]:
    count = call.detail("lines", int)
    if not (call.result and count and call.detail("kind", str) == "text"):
        yield from plain_body(call)
        return
    lines, language = call.result.text.split("\n"), language_of(call.argument("path"))
    if call.detail("is_numbered", bool):
        lines[:count] = [line.partition("\t")[2] for line in lines[:count]]
    numbered = code_lines.of_text("\n".join(lines[:count]), language, call.detail("first_line", int) or 1)
    notes = [code_lines.CodeLine("note", None, note) for note in lines[count:] if note]
    yield macro(TEMPLATE, "listing")(numbered + notes)


def _change_body(call: ShownCall) -> Iterator[Markup]:
    lines = code_lines.of_diff(call.detail("diff", str) or "", language_of(call.argument("path")))
    yield from [macro(TEMPLATE, "listing")(lines)] if lines and call.has_succeeded else plain_body(call)


GENERIC = Presenter(_generic, plain_body)
PRESENTERS = {
    "ask": Presenter(_ask, _ask_body),
    "bash": Presenter(_shell, _shell_body),
    "browser": browser.PRESENTER,
    "desktop": desktop.PRESENTER,
    "edit": Presenter(_change, _change_body),
    "find": Presenter(_search, plain_body),
    "find_tools": Presenter(_find_tools, plain_body),
    "grep": Presenter(_search, plain_body),
    "jobs": Presenter(_jobs, plain_body),
    "memory": memory_calls.PRESENTER,
    "plan": planning.PLAN,
    "read": Presenter(_read, _read_body),
    "schedule": Presenter(_schedule, plain_body),
    "skill": Presenter(_skill, plain_body),
    "task": Presenter(_task, _task_body),
    "terminal": terminal_calls.PRESENTER,
    "todo": planning.TODO,
    "web": web_calls.PAGE,
    "web_search": web_calls.SEARCH,
    "write": Presenter(_change, _change_body),
}
