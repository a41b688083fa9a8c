"""Patterns for calls, such as `read`, `Bash(git status:*)` and `Edit(docs/**)`. An invalid one matches nothing."""

import glob
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tools.common.shell_runs import may_run
from tools.common.shell_words import STAR, simple_words
from tools.errors import ToolError
from tools.files.globs import WILDCARD, GlobSet

PATH_TOOLS = ("read", "write", "edit", "grep", "find")
RUN_COMMANDS = ("terminal", "desktop")
"""Tools that run commands as `bash` does, so that what is denied there is denied here."""
TOOL_ALIASES = {
    "agent": "task",
    "askuserquestion": "ask",
    "bashoutput": "jobs",
    "exitplanmode": "plan",
    "glob": "find",
    "killbash": "jobs",
    "killshell": "jobs",
    "ls": "find",
    "multiedit": "edit",
    "notebookedit": "edit",
    "notebookread": "read",
    "taskoutput": "jobs",
    "taskstop": "jobs",
    "todowrite": "todo",
    "webfetch": "web",
    "websearch": "web_search",
}
CASELESS_NAMES = {name: name for name in (*PATH_TOOLS, "bash", *TOOL_ALIASES.values())} | TOOL_ALIASES
EXACTLY = "exactly:"
"""Begins a command pattern that matches one text, whatever is in it."""
SYNTAX = re.compile(r"([\w.-]*\*|[\w.-]+)\s*(?:\((.*)\))?", re.DOTALL)


def split(text: str) -> list[str]:
    """Splits a list of patterns at spaces and commas, except inside brackets."""
    patterns, depth = [""], 0
    # Were `Bash (ls)` two patterns, the first would match every command.
    for piece in re.findall(r"\s*+\(|[\s,]++|[^\s,()]+|\)", text):
        if depth == 0 and not piece.replace(",", "").strip():
            patterns.append("")
        else:
            patterns[-1] += piece
            depth = max(0, depth + piece.endswith("(") - (piece == ")"))
    return [pattern for pattern in patterns if pattern]


def locate(workspace: Path, path: str) -> Path:
    """Returns where a path that a tool is given really leads."""
    return Path(os.path.realpath(os.path.join(workspace, os.path.expanduser(path))))


def command_in(tool: str, arguments: Mapping[str, Any]) -> str:
    """Returns what a call would run or type, where a shell may get it."""
    if tool not in ("bash", *RUN_COMMANDS):
        return ""
    command = arguments.get("command") or ""
    lines = (command if isinstance(command, str) else shlex.join(command), arguments.get("text"))
    return "\n".join(filter(None, lines)).replace("\0", "")


@dataclass(frozen=True)
class CallPattern:
    tool: str
    """Moorage's name for the tool, or a prefix and a `*`. It is empty if the pattern could not be parsed."""
    limit: str | None = None
    """The text in the brackets."""

    @classmethod
    def parse(cls, text: str) -> "CallPattern":
        form = SYNTAX.fullmatch(text.strip())
        if form is None:
            return cls("", text)
        name, limit = form[1], form[2] and form[2].strip()
        if name == "Skill":  # Elsewhere that tool only runs skills; here it also writes them.
            return cls("skill", "load")
        if name.startswith("mcp__"):
            server, _, tool = name.removeprefix("mcp__").partition("__")
            name = f"{server}_{tool or '*'}"
        name = CASELESS_NAMES.get(name.lower(), name)
        return cls(name, None if limit == "*" and name not in PATH_TOOLS else limit)

    @classmethod
    def parse_all(cls, text: str) -> list["CallPattern"]:
        """Parses one pattern, or else a list of them."""
        whole = cls.parse(text)
        return [whole] if whole.is_valid else [cls.parse(each) for each in split(text)] or [whole]

    def __str__(self) -> str:
        return self.tool if self.limit is None else f"{self.tool}({self.limit})"

    @property
    def is_valid(self) -> bool:
        return bool(self.tool) and (self.limit is None or self._matcher is not None)

    def names_tool(self, tool: str) -> bool:
        """Returns whether the pattern is about this tool, whatever its arguments."""
        return self.is_valid and fnmatchcase(tool, self.tool)

    def matches(self, tool: str, arguments: Mapping[str, Any], workspace: Path) -> bool:
        """Returns whether the pattern allows a call. For a path, it reads the disk to follow links."""
        matcher = self._matcher
        return self.names_tool(tool) and (matcher is None or matcher.matches(arguments, workspace))

    def may_match(self, tool: str, arguments: Mapping[str, Any], workspace: Path) -> bool:
        """Returns whether a pattern that forbids calls applies. It does to a command if to any program in it."""
        if self.tool == "bash" and (command := command_in(tool, arguments)):
            return not self.limit or may_run(command, self.limit.removeprefix(EXACTLY))
        return self.matches(tool, arguments, workspace)

    def covers(self, other: "CallPattern") -> bool:
        """Returns whether it surely matches every call that the other pattern does."""
        if not self.names_tool(other.tool):
            return False
        matcher = self._matcher
        return matcher is None or self == other or (other.limit is not None and matcher.covers(other.limit))

    @property
    def _matcher(self) -> "_Commands | _Text | _Paths | _Hosts | _Action | None":
        if not self.limit:
            return None
        if self.tool == "bash" and self.limit.startswith(EXACTLY):
            return _Text(self.limit)
        if self.tool == "bash":
            return _Commands(self.limit) if _Commands.forms(self.limit) else None
        if self.tool in PATH_TOOLS:
            return _Paths(self.limit) if _Paths.is_valid(self.limit) else None
        if self.tool == "web":
            return _Hosts(self.limit) if re.fullmatch(r"domain:(\*\.)?[\w.-]+", self.limit) else None
        return _Action(self.limit) if self.limit.isidentifier() else None


@dataclass(frozen=True)
class _Commands:
    limit: str

    @staticmethod
    def forms(limit: str) -> list[str]:
        """Returns the pattern's words, joined by NUL, and also without a last `*`, which may match no word."""
        words = simple_words(re.sub(r":\*$", " *", limit))
        if words is None:
            return []
        return ["\0".join(each) for each in (words, words[:-1] if words[-1] == STAR else words)]

    def matches(self, arguments: Mapping[str, Any], workspace: Path) -> bool:
        words = simple_words(arguments["command"])
        return words is not None and self._matches_words("\0".join(words))

    def covers(self, limit: str) -> bool:
        return not limit.startswith(EXACTLY) and all(map(self._matches_words, self.forms(limit)))

    def _matches_words(self, words: str) -> bool:
        return any(fnmatchcase(words, "*".join(map(glob.escape, form.split(STAR)))) for form in self.forms(self.limit))


@dataclass(frozen=True)
class _Text:
    limit: str

    def matches(self, arguments: Mapping[str, Any], workspace: Path) -> bool:
        return bool(arguments["command"].strip(" ") == self.limit.removeprefix(EXACTLY).strip(" "))

    def covers(self, limit: str) -> bool:
        return limit == self.limit


@dataclass(frozen=True)
class _Paths:
    limit: str

    @staticmethod
    def is_valid(limit: str) -> bool:
        with suppress(ToolError):
            GlobSet(limit)
            return not limit.startswith("!") and ".." not in limit.split("/") and limit.isprintable()
        return False

    def matches(self, arguments: Mapping[str, Any], workspace: Path) -> bool:
        location = locate(workspace, arguments["path"])
        base, rest = self._anchor(workspace)
        if not location.is_relative_to(base):
            return False
        parts = location.relative_to(base).parts
        if rest is None:
            return True
        if os.path.isdir(location):  # A search goes through all that is in it.
            return rest.endswith("/**") and GlobSet(rest).matches((*parts, "\0"), False)
        return bool(parts) and GlobSet(rest).matches(parts, False)

    def covers(self, limit: str) -> bool:
        folder = self.limit.removesuffix("**")
        return folder.endswith("/") and folder != "/" and not WILDCARD.search(folder) and limit.startswith(folder)

    def _anchor(self, workspace: Path) -> tuple[Path, str | None]:
        """Returns the folder that the pattern's literal start names, and the glob below it, or None for everything."""
        if "/" not in self.limit and WILDCARD.search(self.limit) and self.limit != "**":
            return workspace, self.limit
        segments = [each for each in re.sub("/$", "/**", self.limit).split("/") if each]
        literal = next((at for at, each in enumerate(segments) if WILDCARD.search(each)), len(segments))
        start, rest = "/".join(segments[:literal]), "/".join(segments[literal:])
        # Links in the workspace stay unresolved: a `docs` that leads elsewhere is not the workspace's docs.
        if self.limit.startswith(("//", "~/")):
            base = locate(workspace, start if self.limit.startswith("~") else f"/{start}")
        else:
            base = workspace / start
        return base, None if rest in ("", "**") else f"/{rest}"


@dataclass(frozen=True)
class _Hosts:
    limit: str

    def matches(self, arguments: Mapping[str, Any], workspace: Path) -> bool:
        with suppress(ValueError):
            # Parsers disagree on where the host is in an address with a backslash or a user in it.
            if plain := re.fullmatch(r"([\w.-]+)(:\d+)?", urlsplit(str(arguments.get("url"))).netloc, re.ASCII):
                return self.covers(f"domain:{plain[1]}")
        return False

    def covers(self, limit: str) -> bool:
        return fnmatchcase(limit.lower(), self.limit.lower())


@dataclass(frozen=True)
class _Action:
    limit: str

    def matches(self, arguments: Mapping[str, Any], workspace: Path) -> bool:
        return arguments.get("action") == self.limit

    def covers(self, limit: str) -> bool:
        return limit == self.limit
