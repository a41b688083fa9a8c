"""Applies `permissions.deny` and `permissions.ask` of Claude Code's settings. They only restrict, so need no trust."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path

from broker.protocol.setup import SetupItem
from broker.state.session import State
from tools.base.context import Access
from tools.base.tool import Arguments, Tool
from tools.common import json_file
from tools.common.addresses import file_path
from tools.common.shell_runs import runs_of
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.files.globs import WILDCARD, GlobSet
from tools.files.work_tree import folders_up_to, repository_of
from tools.skills.call_patterns import PATH_TOOLS, SYNTAX, CallPattern, command_in, locate

PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
VERDICTS = ("deny", "ask")
MAX_RULES = 1000
MAX_NAMED_FILES = 200
ABSENT_TOOLS = ("NotebookEdit", "NotebookRead", "LS", "MultiEdit")
"""Denying one of these as a whole leaves Claude Code's Read and Edit alone, so it must leave ours."""
READERS = re.compile(r"cat|head|tail|less|more|sed|awk|[ef]?grep|rg|cut|sort|nl|tac|diff|jq|xxd|od|base64|strings|cp")
NOT_UNDERSTOOD = "Moorage has no such tool, or does not understand what is in the brackets."


@dataclass(frozen=True)
class Prohibition:
    verdict: str
    text: str
    source: Path
    pattern: CallPattern

    @property
    def is_understood(self) -> bool:
        tool, limit = self.pattern.tool, self.pattern.limit
        return self.text not in ABSENT_TOOLS and (self.pattern.is_valid or bool(limit and tool in ("bash", "task")))

    def __str__(self) -> str:
        return f"{self.source} has {self.text[:200]} under `{self.verdict}`"


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    rules: tuple[Prohibition, ...] = ()
    problem: str = ""
    """Why the rules that it seems to have cannot be read."""


@dataclass(frozen=True)
class Prohibitions:
    """The rules that hold in one session, as its files have them now. All of it reads the disk."""

    files: Sequence[SettingsFile]
    workspace: Path
    roots: Sequence[Path]
    """The folders in which a relative path starts. A worktree's rules cover the project's own checkout too."""

    @classmethod
    def of(cls, state: State, personal_file: Path | None) -> "Prohibitions":
        workspaces = dict.fromkeys(map(Path, (state.workspace, state.project_folder)))
        above = (folder for it in workspaces for folder in folders_up_to(repository_of(it) or it, it))
        roots = list(dict.fromkeys(above))
        paths = dict.fromkeys([*filter(None, [personal_file]), *(it / name for it in roots for name in PROJECT_FILES)])
        files = (_read(path, stamp) for path in paths if (stamp := json_file.stamp_of(path)))
        return cls([file for file in files if file.rules or file.problem], Path(state.workspace), roots)

    def check_call(self, tool: Tool, arguments: Arguments) -> str | None:
        """Returns why the person has to be asked about a call, if so. Raises ToolError if a rule denies it."""
        if not self.files:
            return None
        with path_errors(str(arguments.get("path", ""))):
            touched = [(form, access) for path, access in self._touched(tool, arguments) for form in _forms(path)]
            for verdict in VERDICTS:
                for rule in self._rules(verdict):
                    if _names(rule, tool, arguments) or any(self._covers(rule, *each) for each in touched):
                        if verdict == "deny":
                            raise _refusal(rule)
                        return f"{rule}."
            written = {path for path, access in touched if access == "write"}
        for file in self.files:
            if file.problem:  # A typo must not let through what the rules would have stopped.
                return f"The rules in {file.path} did not check this: {file.problem}."
            if os.path.realpath(file.path) in written:
                return f"{file.path} has rules that limit the agent."
        return None

    def check_path(self, path: str, access: Access) -> None:
        """Raises ToolError if a rule denies a path. It is for those that a tool comes upon, as a search does."""
        forms = _forms(self._absolute(path)) if self.files else ()
        for rule in self._rules("deny"):
            if any(self._covers(rule, form, access) for form in forms):
                raise _refusal(rule)

    def items(self) -> Iterator[SetupItem]:
        for file in self.files:
            source = str(file.path)
            if file.problem:
                note = f"Its rules cannot be read, so every call asks you: {file.problem}."
                yield SetupItem(kind="setting", name="permissions", source=source, is_used=False, note=note)
            for rule in file.rules:
                name, note = f"{rule.verdict}: {rule.text[:200]}", "" if rule.is_understood else NOT_UNDERSTOOD
                yield SetupItem(kind="setting", name=name, source=source, is_used=not note, note=note)

    def _rules(self, verdict: str) -> Iterator[Prohibition]:
        return (rule for file in self.files for rule in file.rules if rule.verdict == verdict and rule.is_understood)

    def _absolute(self, path: str) -> str:
        return os.path.join(self.workspace, os.path.expanduser(path))

    def _touched(self, tool: Tool, arguments: Arguments) -> Iterator[tuple[str, Access]]:
        """Yields the paths that a call is seen to read or write."""
        if tool.name in PATH_TOOLS:
            path = arguments["path"]
            for each in dict.fromkeys([path, path.removeprefix("@")]):
                yield self._absolute(each), "read"  # A change shows some of the file too.
                yield self._absolute(each), tool.traits_of(arguments).access
        elif tool.name == "web" and (path := file_path(str(arguments.get("url")))):
            yield path, "read"
        elif command := command_in(tool.name, arguments):
            runs = runs_of(command)
            read = [word for name, *words in runs.programs if READERS.fullmatch(name) for word in words]
            written = [word for name, *words in runs.programs if name == "tee" for word in words]
            for word in (*runs.inputs, *read[:MAX_NAMED_FILES]):
                folder, name = os.path.split(self._absolute(word))
                found = islice(glob.iglob(name or ".", root_dir=folder), MAX_NAMED_FILES)
                yield from ((os.path.join(folder, each), "read") for each in found)
            yield from ((self._absolute(word), "write") for word in (*runs.outputs, *written))

    def _covers(self, rule: Prohibition, path: str, access: Access) -> bool:
        """Says whether a rule's glob matches a path or a folder above it, as in .gitignore."""
        tool, limit = rule.pattern.tool, rule.pattern.limit
        if not limit or tool not in PATH_TOOLS or (access == "write") != (tool in ("write", "edit")):
            return False
        for start, globs in _anchored(limit, rule.source, tuple(self.roots)):
            names = path.removeprefix(start).split("/") if path.startswith(start) else []
            if any(globs.matches(names[: end + 1], True) for end in range(len(names))):
                return True
        return False


def _forms(path: str) -> set[str]:
    """Returns an absolute path as it is written, and where it really leads."""
    return {os.path.normpath(path), os.path.realpath(path)}


def _refusal(rule: Prohibition) -> ToolError:
    return ToolError(f"Refused: {rule}. Do not work around it.")


def _names(rule: Prohibition, tool: Tool, arguments: Arguments) -> bool:
    """Says whether a rule is about a call, other than by a path."""
    pattern, limit = rule.pattern, rule.pattern.limit
    if rule.text.startswith("mcp__") and not tool.mcp_server:
        return False
    if limit is None and (pattern.tool, tool.name) == ("edit", "write"):
        return True
    if limit and pattern.tool == tool.name == "task":
        return (arguments.get("agent") or "general").casefold() in (limit.casefold(), limit.removesuffix("-purpose"))
    if pattern.tool == tool.name == "skill" and (form := SYNTAX.fullmatch(rule.text)) and form[1] == "Skill":
        name = re.sub(r"[ :]\*$", "", form[2] or "*")
        return arguments["action"] == "load" and fnmatchcase(arguments.get("name") or "", name)
    return not (limit and pattern.tool in PATH_TOOLS) and pattern.may_match(tool.name, arguments, Path())


@lru_cache(maxsize=4 * MAX_RULES)
def _anchored(limit: str, source: Path, roots: tuple[Path, ...]) -> list[tuple[str, GlobSet]]:
    """Returns each folder in which a rule's path may start, with the glob for what is below it."""
    limit = re.sub(r"(?<=[^/*~.])/(\*\*)?$", "", limit)  # What covers a folder covers all in it.
    starts = list(roots)
    if limit.startswith(("//", "~/")):
        starts, limit = [Path.home() if limit[0] == "~" else Path("/")], limit[1:]
    elif limit.startswith("/"):  # It is meant from the project, but people also write it for the root.
        starts += [source.parent, Path("/")]
    elif "/" not in limit:  # A name, at any depth.
        return [(os.path.join(start, ""), GlobSet(limit)) for start in starts]
    names = limit.removeprefix("./").strip("/").split("/")
    literal = next((at for at, name in enumerate(names) if WILDCARD.search(name)), len(names) - 1)
    folders = (start.joinpath(*names[:literal]) for start in starts)
    places = {place for folder in folders for place in (folder, locate(folder, "."))}  # Such as /tmp on macOS.
    return [(os.path.join(place, ""), GlobSet("/" + "/".join(names[literal:]))) for place in places]


@lru_cache(maxsize=64)
def _read(path: Path, _stamp: json_file.Stamp) -> SettingsFile:
    data = b""
    try:
        data = json_file.read_bytes(path)
        permissions = json_file.parse(data).get("permissions") or {}
        lists = [permissions.get(verdict) or [] if isinstance(permissions, dict) else None for verdict in VERDICTS]
        rules = []
        for verdict, texts in zip(VERDICTS, lists, strict=True):
            if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
                raise ValueError(f'`permissions.{verdict}` should be a list, such as ["Read(.env)"]')
            rules += [Prohibition(verdict, text.strip(), path, CallPattern.parse(text)) for text in texts]
        if len(rules) > MAX_RULES:
            raise ValueError(f"it has more than {MAX_RULES:,} of them")
    except (OSError, ValueError, RecursionError) as error:
        has_rules = re.search(rb'"(deny|ask)"', data.replace(b"\0", b""))  # In any encoding, the names are ASCII.
        return SettingsFile(path, problem=json_file.explain(error) if has_rules else "")
    return SettingsFile(path, tuple(rules))
