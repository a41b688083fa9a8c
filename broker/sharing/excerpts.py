"""Chooses what a guest sees of a conversation, and what an export for reading holds."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from broker.protocol import events as e
from broker.protocol.blocks import Block, TextBlock, ToolCall
from broker.sharing.keys import HIDDEN
from broker.state.folder import SessionFolder, memory_in
from tools.builtin import TOOLS
from tools.extensions.lookup import FIND, USE

M = TypeVar("M", bound=BaseModel)

# A guest sees only what is listed here. So a new event, field, detail or built-in tool is hidden until it is added.
GUEST_FIELDS: dict[type[BaseModel], tuple[str, ...]] = {
    e.UserMessage: ("text", "attachments", "sender"),
    e.AssistantMessage: ("blocks", "stop", "model", "model_name"),
    e.ToolStarted: ("call", "asked_in"),
    e.ToolResult: ("call", "asked_in", "text", "is_error", "details", "pictures"),
    e.JobStarted: ("job", "command", "by"),
    e.JobEnded: ("job", "outcome", "output", "is_error", "stopped"),
    e.PlanReviewed: ("text", "is_approved", "is_edited", "comment"),
    e.ChildReported: ("child", "description", "report"),
    e.TurnEnded: ("reason",),
    TextBlock: ("text",),
    ToolCall: ("id", "name", "arguments", "malformed"),
}
GUEST_DETAILS = frozenset(
    {"outcome", "seconds", "answer", "kind", "first_line", "lines", "is_numbered", "matches", "truncated"}
    | {"diff", "added", "removed", "created", "status", "bytes", "results", "steps", "title", "element", "role", "name"}
)
GUEST_TOOLS = frozenset(
    {"read", "write", "edit", "grep", "find", "bash", "jobs", "terminal", "web", "web_search", "browser", "desktop"}
    | {"ask", "plan", "todo", "task"}
)
"""Of the built-in tools. The calls of the person's own tools and of MCP servers are shown."""
HIDDEN_TOOLS = frozenset({*(tool.name for tool in TOOLS), FIND, USE}) - GUEST_TOOLS
TYPED = {"browser": ("text", "fields"), "desktop": ("text",), "terminal": ("text",)}
"""The arguments that hold what is typed into a page or a program. That may be a password that no scan could tell."""
MAY_TYPE = re.compile(r"\b(text|fields)\b")
"""Finds such an argument in a cell's code, or in one of its steps."""
HOOK_OUTPUT = re.compile(r"(Blocked by a hook\.|the person's approval, and nobody is there\.).*", re.DOTALL)
NO_SUMMARY = "The summary is left out, since it may repeat the memory or other sessions."


class ExportExcerpt:
    """Leaves out the memory and passages from other sessions. It takes the live branch's entries in order."""

    def __init__(self, folder: SessionFolder) -> None:
        memory = memory_in(folder.path.parent.parent)
        ends = (_from_user_home(memory), f"{folder.from_home}/{folder.memory.name}")
        self._memory_path = re.compile("|".join(rf"{re.escape(end)}(?![\w.-])" for end in ends))
        self._shown_calls: set[str] = set()
        self._hidden_jobs: set[str] = set()
        self._has_hidden_a_call = False

    def of(self, entry: e.LogEntry) -> e.LogEntry | None:
        """Returns what is passed on of an entry, if anything."""
        event = self._event(entry.event)
        return None if event is None else entry if event is entry.event else replace(entry, event=event)

    def _event(self, event: e.StoredEvent) -> e.StoredEvent | None:
        match event:
            case e.AssistantMessage():
                blocks = tuple(self._blocks(event))
                return event.model_copy(update={"blocks": blocks}) if blocks or not event.calls else None
            case e.ToolStarted() | e.ToolResult():
                return event if event.call in self._shown_calls else None
            case e.JobStarted() if self._memory_path.search(event.command):
                self._hidden_jobs.add(event.job)
                return None
            case e.JobEnded() if event.job in self._hidden_jobs:
                return None
            case e.Compacted() if self._has_hidden_a_call or self._hidden_jobs:
                return event.model_copy(update={"summary": NO_SUMMARY})
            case e.MemoryChanged() | e.MemoryUndone():
                return None
            case e.Rewound() | e.Restored():  # Their rows are about a branch that is left out.
                return None
        return event if event.traits.shown else None

    def _blocks(self, answer: e.AssistantMessage) -> Iterator[Block]:
        for block in answer.blocks:
            if isinstance(block, ToolCall):
                if self._hides(block):
                    self._has_hidden_a_call = True
                    continue
                self._shown_calls.add(block.id)
            yield block

    def _hides(self, call: ToolCall) -> bool:
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        return call.name == "memory" or bool(self._memory_path.search(arguments))


class GuestExcerpt(ExportExcerpt):
    """Keeps only what is listed for guests. Thinking and summaries are not, since they quote the system prompt."""

    def _event(self, event: e.StoredEvent) -> e.StoredEvent | None:
        if type(event) not in GUEST_FIELDS:
            return None
        if isinstance(event, e.JobStarted) and event.skill:
            return None  # A skill's shell line is part of its instructions. A job's end shows only with its start.
        match kept := super()._event(event):
            case e.ToolResult():
                details = {name: value for name, value in kept.details.items() if name in GUEST_DETAILS}
                if isinstance(steps := details.pop("steps", None), list):
                    details["steps"] = [_untyped_step(step) for step in steps if isinstance(step, dict)]
                return _listed(kept, details=details, text=HOOK_OUTPUT.sub(r"\1", kept.text))
        return kept and _listed(kept)

    def _blocks(self, answer: e.AssistantMessage) -> Iterator[Block]:
        for block in super()._blocks(answer):
            if isinstance(block, ToolCall):
                yield _untyped_call(block) if block.name in TYPED else _listed(block)
            elif type(block) in GUEST_FIELDS:
                yield _listed(block)

    def _hides(self, call: ToolCall) -> bool:
        return call.name in HIDDEN_TOOLS or super()._hides(call)


def _untyped_call(call: ToolCall) -> ToolCall:
    typed = [name for name in TYPED[call.name] if name in call.arguments]
    if MAY_TYPE.search(str(call.arguments.get("code", ""))):
        typed.append("code")
    return _listed(call, arguments=call.arguments | dict.fromkeys(typed, HIDDEN), malformed=call.malformed and HIDDEN)


def _untyped_step(step: dict[str, Any]) -> dict[str, Any]:
    action, _, arguments = str(step.get("call", "")).partition("(")
    return step | {"call": f"{action}({HIDDEN})"} if MAY_TYPE.search(arguments) else step


def _from_user_home(path: Path) -> str:
    """Returns the part of a path that is the same whether it is written in full or from `~`."""
    return str(path).removeprefix(str(Path.home()).rstrip("/"))


def _listed(value: M, **changes: Any) -> M:
    """Builds an event or a block anew from its listed fields."""
    return type(value)(**{name: getattr(value, name) for name in GUEST_FIELDS[type(value)]} | changes)
