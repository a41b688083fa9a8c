"""Reads a kind of agent from a Markdown file in Claude Code's format: front matter, then the prompt."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tools.common import text_file
from tools.errors import ToolError
from tools.skills import call_patterns
from tools.skills.call_patterns import CallPattern
from tools.skills.front_matter import FrontMatter

KindSource = Literal["user", "workspace", "claude", "builtin"]

NAME = re.compile(r"\w[\w.:-]{0,63}")
MAX_PATTERNS = 200
USED_FIELDS = (
    "name",
    "description",
    "tools",
    "disallowedTools",
    "model",
    "maxTurns",
    "isolation",
    "permissionMode",
    "hooks",
)
READ_ONLY_MODES = ("plan", "read_only")


@dataclass(frozen=True)
class AgentKind:
    name: str
    source: KindSource
    path: str
    description: str = ""
    prompt: str = ""
    tools: tuple[str, ...] | None = None
    """The patterns of the calls that it may make; None for all that its parent may."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    max_turns: int | None = None
    needs_worktree: bool = False
    is_read_only: bool = False
    hooks: dict[str, Any] = field(default_factory=dict)
    """As in a settings file."""
    notes: tuple[str, ...] = ()
    """What in its file has no effect."""
    error: str | None = None
    """Why it cannot be used."""


def parse_kind(content: bytes, source: KindSource, path: Path) -> AgentKind:
    """Parses a file's content. It never raises: what is wrong is in `error`."""
    try:
        return _kind(FrontMatter(text_of(content)), source, path)
    except ToolError as error:
        return AgentKind(path.stem, source, str(path), error=str(error))


def text_of(content: bytes) -> str:
    """Decodes a file. Raises ToolError."""
    try:
        return text_file.decode(content)
    except UnicodeError:
        raise ToolError("The file is not UTF-8 text. Save it as UTF-8.") from None


def _kind(front: FrontMatter, source: KindSource, path: Path) -> AgentKind:
    if not front.fields:
        raise ToolError("The file has no front matter. Start it with `---`, a `name`, a `description` and `---`.")
    name = "-".join((front.text("name") or path.stem).split())
    if not NAME.fullmatch(name):
        raise ToolError("The name should be up to 64 letters, digits and hyphens.")
    turns, mode, isolation = (front.text(key) for key in ("maxTurns", "permissionMode", "isolation"))
    if turns and not re.fullmatch(r"[1-9][0-9]{0,5}", turns):
        raise ToolError("`maxTurns` should be a whole number, 1 or more.")
    tools, disallowed = _patterns(front, "tools"), _patterns(front, "disallowedTools") or ()
    # A limit that is not understood must not leave the tools open.
    if wrong := [each for each in disallowed if not CallPattern.parse(each).is_valid]:
        raise ToolError(f"`disallowedTools` has an entry that is not understood: {wrong[0][:80]}")
    if wrong := [key for key in front.fields if key not in USED_FIELDS and "tool" in key.lower()]:
        raise ToolError(f"`{wrong[0][:60]}` sets no limit. The fields for that are `tools` and `disallowedTools`.")
    if not isinstance(hooks := front.value("hooks") or {}, dict):
        raise ToolError("`hooks` should have an entry for each event, as in a settings file.")
    notes = [f"`{key[:60]}` is not used." for key in front.fields if key not in USED_FIELDS]
    notes += [f"`{each[:80]}` is not understood." for each in tools or () if not CallPattern.parse(each).is_valid]
    if mode not in ("", "default", *READ_ONLY_MODES):
        notes.append(f"`permissionMode: {mode[:40]}` is not used: a sub-agent has its parent's mode.")
    if isolation not in ("", "worktree"):
        notes.append(f"`isolation: {isolation[:40]}` is not used.")
    return AgentKind(
        name,
        source,
        str(path),
        description=front.text("description"),
        prompt=front.body.strip(),
        tools=tools,
        disallowed_tools=disallowed,
        model=None if front.text("model") in ("", "inherit") else front.text("model"),
        max_turns=int(turns) if turns else None,
        needs_worktree=isolation == "worktree",
        is_read_only=mode in READ_ONLY_MODES,
        hooks=hooks,
        notes=tuple(notes),
    )


def _patterns(front: FrontMatter, key: str) -> tuple[str, ...] | None:
    value = front.value(key) if front.text(key) != "*" else None
    if value in (None, ""):
        return None
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise ToolError(f"`{key}` should be names of tools, as in `Read, Grep, Bash(git diff:*)`.")
    patterns = tuple(pattern for entry in entries for pattern in call_patterns.split(entry))
    if len(patterns) > MAX_PATTERNS:
        raise ToolError(f"`{key}` has more than {MAX_PATTERNS} entries.")
    return patterns
