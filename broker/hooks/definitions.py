"""Reads the `hooks` of a settings file. What cannot be used is kept, with the reason."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from broker.permissions import scripts
from tools.common.bounded_regex import BoundedRegex
from tools.common.json_file import explain
from tools.common.text import one_line
from tools.errors import ToolError

BEFORE_CALL = "PreToolUse"
CALL_EVENTS = (BEFORE_CALL, "PostToolUse", "PostToolUseFailure")
EVENTS_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")
EVENTS = (*CALL_EVENTS, *EVENTS_WITHOUT_MATCHER, "SessionStart", "PreCompact", "SubagentStart", "SubagentStop")
MAX_HOOKS = 200
DEFAULT_SECONDS = 600
PROMPT_SECONDS = 30
MAX_SECONDS = 3600
NAME_LIST = re.compile(r"[\w\s,|-]+")


class _Handler(BaseModel, allow_inf_nan=False, defer_build=True):
    command: str = Field(min_length=1, max_length=20_000)
    args: list[str] | None = None
    timeout: float | None = Field(default=None, gt=0)
    condition: str = Field(default="", alias="if")
    background: bool = Field(default=False, alias="async")
    rewakes: bool = Field(default=False, alias="asyncRewake")
    shell: str = "bash"
    sandbox: bool = True


@dataclass(frozen=True)
class Hook:
    event: str
    matcher: str = ""
    command: str = ""
    condition: str = ""
    """A pattern such as `Bash(git *)`, which a call has to match as well."""
    timeout: float = DEFAULT_SECONDS
    background: bool = False
    is_personal: bool = False
    leaves_sandbox: bool = False
    project: str = ""
    """The checkout that holds its scripts, if the session's worktree lacks them."""
    unused: str = ""
    """Why it never fires."""
    obstacle: str = ""
    """Why it cannot run, although it is meant to. It fails with this whenever it fires."""

    @cached_property
    def id(self) -> str:
        """Returns a digest that is the same for a command that two files or two matchers name."""
        return hashlib.sha256(repr((self.event, self.command)).encode()).hexdigest()[:16]

    @property
    def label(self) -> str:
        named = [path.rpartition("/")[2] for path in scripts.named_in(self.command)]
        first_line = self.command.lstrip("# \n").partition("\n")[0]
        return f"{self.event} hook {named[0] if named else one_line(first_line, 40)}".strip()

    @property
    def when(self) -> str:
        limits = [self.matcher and f"for {self.matcher}", self.condition and f"if {self.condition}"]
        return " ".join(filter(None, [self.event, *limits]))

    def first_match(self, names: Sequence[str]) -> str | None:
        """Returns the first of the names that the matcher accepts. A regular expression may take a second."""
        if self.matcher in ("", "*"):
            return names[0]
        if NAME_LIST.fullmatch(self.matcher):
            listed = {each.strip() for each in re.split("[,|]", self.matcher)}
            return next((name for name in names if name in listed), None)
        pattern = BoundedRegex(self.matcher, ignore_case=False)
        try:
            return next((name for name in names if pattern.position_in(name) is not None), None)
        except TimeoutError:
            return names[0]


def parse(settings: dict[str, Any], *, is_personal: bool) -> list[Hook]:
    """Returns a file's hooks. Raises ValueError if their overall shape is wrong."""
    events = settings.get("hooks") or {}
    if not isinstance(events, dict):
        raise ValueError("hooks should be an object, with an entry for each event")
    if misplaced := [name for name in EVENTS if name in settings]:
        raise ValueError(f'has {misplaced[0]} at the top. Put the events inside "hooks"')
    hooks = [hook for event, groups in events.items() for hook in _of_event(event, groups, is_personal)]
    if len(hooks) > MAX_HOOKS:
        raise ValueError(f"has more than {MAX_HOOKS} hooks")
    return hooks


def _of_event(event: str, groups: Any, is_personal: bool) -> Iterator[Hook]:
    for group in groups if isinstance(groups, list) else [groups]:
        matcher, handlers = (group.get("matcher") or "", group.get("hooks")) if isinstance(group, dict) else ("", None)
        if not (isinstance(matcher, str) and isinstance(handlers, list)):
            yield Hook(event, unused='It should have the form {"matcher": "…", "hooks": [{"command": "…"}]}.')
            continue
        base = Hook(event, "" if event in EVENTS_WITHOUT_MATCHER else matcher.strip(), is_personal=is_personal)
        yield from (_with_handler(base, handler) for handler in handlers)


def _with_handler(base: Hook, fields: Any) -> Hook:
    if isinstance(fields, dict) and (kind := fields.get("type", "command")) != "command":
        return replace(base, unused=f"Only hooks of the type command run, and this one's is {one_line(str(kind), 40)}.")
    try:
        handler = _Handler.model_validate(fields)
    except ValidationError as error:
        return replace(base, unused=f"Its definition is wrong: {explain(error)}.")
    timeout = handler.timeout or (PROMPT_SECONDS if base.event == "UserPromptSubmit" else DEFAULT_SECONDS)
    hook = replace(
        base,
        command=handler.command if handler.args is None else _as_shell_words([handler.command, *handler.args]),
        condition=handler.condition.strip(),
        timeout=min(timeout, MAX_SECONDS),
        background=handler.background or handler.rewakes,
        leaves_sandbox=base.is_personal and not handler.sandbox,
    )
    return replace(hook, unused=_why_unused(hook, handler))


def _why_unused(hook: Hook, handler: _Handler) -> str:
    if hook.event not in EVENTS:
        return f"Moorage has no event {one_line(hook.event, 60)}."
    if handler.shell != "bash" and handler.args is None:
        return "It asks for a shell other than bash."
    if hook.condition and hook.event not in CALL_EVENTS:
        return "An `if` applies only to events about a call."
    try:
        hook.first_match([""])
    except ToolError as error:
        return f"Its matcher is wrong. {error}"
    return ""


def _as_shell_words(words: Sequence[str]) -> str:
    """Quotes a program and its arguments, so that the shell expands only the placeholder for the project."""
    return " ".join(
        '"$CLAUDE_PROJECT_DIR"'.join(shlex.quote(part) for part in word.split("${CLAUDE_PROJECT_DIR}"))
        for word in words
    )
