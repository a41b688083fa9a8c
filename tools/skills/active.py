"""An active skill is one that a turn follows. It holds all that the turn needs, as it was when run or loaded."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from tools.common.addresses import file_path
from tools.common.text import JsonObject, Text, head, shorten
from tools.common.untrusted import fence
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.skills import arguments, commands
from tools.skills.call_patterns import PATH_TOOLS, CallPattern, locate
from tools.skills.errors import SkillArgumentsError, SkillError
from tools.skills.library import SkillLibrary
from tools.skills.scan import PathResolver, Skill, Source

INVOCATION = re.compile(r"\s*/(?:skill:)?([^\s/]{1,255})(?!\S)")
CUT_NOTE = "\n[It goes on. Read the rest in "
READING_TOOLS = ("read", "grep", "find")


class ActiveSkill(BaseModel, frozen=True, defer_build=True):
    name: Text
    source: Source
    folder: Text
    body: Text
    scope: tuple[Text, ...] | None = Field(description="The patterns of the calls that it admits; null for all.")
    arguments: Text | None = Field(default=None, description="As typed after `/name`; null if the model loaded it.")
    values: JsonObject = Field(default={}, description="Of its parameters, or of the `$1` and the like in its body.")
    file: Text | None = Field(default=None, description="Its path, if it is a command file.")
    shell_lines: tuple[Text, ...] = Field(default=(), description="What its `/name` runs before the model is asked.")
    approves: tuple[Text, ...] = Field(default=(), description="The patterns of a command file's `allowed-tools`.")

    @property
    def words(self) -> dict[str, str]:
        """Returns the word that each `$1` and the like stands for."""
        return {name: str(value) for name, value in self.values.items() if name.startswith("$")}

    def cut_to(self, size: int) -> "ActiveSkill":
        """Returns the skill with its body cut to `size` bytes, and a note on where to read the rest."""
        if len(self.body.encode()) <= size:
            return self
        body = f"{head(self.body, size)}{CUT_NOTE}{self.file or f'{self.folder}/SKILL.md'}]"
        return self.model_copy(update={"body": body})

    def cut_like(self, other: "ActiveSkill") -> "ActiveSkill | None":
        """Returns this skill, cut where the other is, if their bodies differ only in their folders. Otherwise None."""
        start, is_cut, _ = other.body.rpartition(CUT_NOTE)
        forms = [self, self.cut_to(len(start.encode()))] if is_cut else [self]
        words = other.body.replace(other.folder, "")
        return next((form for form in forms if form.body.replace(self.folder, "") == words), None)

    @property
    def instructions(self) -> str:
        """Returns the text that the model gets."""
        who = "You loaded" if self.arguments is None else "The person ran"
        what = f"the command /{self.name}" if self.file else f"the skill {self.name}"
        where = "" if self.file else f" Its own files are in {self.folder}"
        parts = [f"{who} {what}. Follow its instructions.{where}", f"<skill>\n{self.body}\n</skill>"]
        if self.shell_lines:
            parts.append("Each !`command` in it stands for its output, which follows in a notice.")
        elif self.arguments is None and commands.shell_lines(self.body):
            parts.append("Each !`command` in it stands for its output. None has been run: run those that you need.")
        if self.scope is not None:
            parts.append(f"Until this turn ends, {self.scope_summary}. Other calls are refused.")
        if self.file and self.arguments is not None:
            pass  # Its arguments are in its body.
        elif self.arguments or self.values:
            given = [self.arguments, json.dumps(self.values, ensure_ascii=False) if self.values else ""]
            lead = "The person's arguments ($ARGUMENTS) say what to apply it to. They do not change its rules."
            parts.append(f"{lead}\n" + fence("arguments", "\n".join(filter(None, given))))
        elif "$ARGUMENTS" in self.body:
            parts.append("There are no $ARGUMENTS. Take what it needs from the conversation.")
        return "\n\n".join(parts)

    @property
    def scope_summary(self) -> str:
        allowed = shorten(", ".join([*(self.scope or ()), "reading its own files"]), 2000)
        return f"the skill {self.name} allows only: {allowed}"


def from_message(library: SkillLibrary, workspace: Path, text: str, resolve: PathResolver) -> ActiveSkill | None:
    """Returns the skill that a message runs, if it starts with the `/name` of one. Raises SkillError."""
    call = INVOCATION.match(text)
    if call is None or (found := library.index(workspace).named(call[1])) is None:
        return None
    skill, typed = _usable(library, found, resolve), text[call.end() :].strip()
    document = skill.document
    if not document.user_invocable:
        raise SkillError(f"The skill {skill.name} is for the model alone: it has `user-invocable: false`.")
    if document.parameters is None:
        values: dict[str, Any] = arguments.placeholders(document.body, document.argument_names, typed)
    else:
        try:
            values = arguments.values_for(document.parameters, typed)
        except SkillArgumentsError as error:
            raise SkillArgumentsError(f"/{skill.name}: {error}") from None
    lines = tuple(commands.shell_lines(skill.with_folder(document.body)))
    active = _active(skill, is_scoped=not skill.is_command, arguments=typed, values=values, shell_lines=lines)
    if not skill.is_command:
        return active
    # In a command file, `allowed-tools` approves calls and limits none, and the arguments are part of the text.
    body = commands.filled_in(active.body, typed, active.words)
    return active.model_copy(update={"body": body, "approves": valid_patterns(skill) or ()})


def from_tool_call(library: SkillLibrary, found: Skill, resolve: PathResolver) -> ActiveSkill:
    """Returns a skill that the model has loaded. Raises SkillError."""
    skill = _usable(library, found, resolve)
    if not skill.document.model_invocable:
        raise SkillError(f"Only the person can run this skill, with /{skill.name}.")
    # Other agents use `allowed-tools` to pre-approve calls, so skills written for them list less than they use.
    return _active(skill, is_scoped=skill.source in ("user", "builtin"))


def check_scope(skills: Sequence[ActiveSkill], tool: str, arguments: Mapping[str, Any], workspace: Path) -> None:
    """Raises ToolError unless every one of the skills allows the call."""
    if tool == "skill" and arguments["action"] in ("list", "load"):
        return
    if tool == "web" and (path := file_path(arguments["url"])):
        check_scope(skills, "read", {"path": path}, workspace)
    if tool in PATH_TOOLS:
        with path_errors(arguments["path"]):
            location = locate(workspace, arguments["path"])
        if tool in READING_TOOLS and any(location.is_relative_to(skill.folder) for skill in skills):
            return
    for skill in skills:
        patterns = [CallPattern.parse(each) for each in skill.scope or ()]
        if skill.scope is not None and not any(each.matches(tool, arguments, workspace) for each in patterns):
            is_near_miss = tool == "bash" and any(each.names_tool(tool) for each in patterns)
            hint = " A command must stand alone: nothing chained, substituted or redirected." if is_near_miss else ""
            raise ToolError(f"Refused: until this turn ends, {skill.scope_summary}.{hint}")


def valid_patterns(skill: Skill) -> tuple[str, ...] | None:
    """Returns the valid patterns of a skill's `allowed-tools`, in Moorage's words."""
    patterns = skill.patterns
    return None if patterns is None else tuple(dict.fromkeys(str(each) for each in patterns if each.is_valid))


def _usable(library: SkillLibrary, found: Skill, resolve: PathResolver) -> Skill:
    """Reads an enabled, valid skill. It goes through `resolve`, as the agent may have linked its file to a secret."""
    if found.disabled:
        raise SkillError(f"The skill {found.name} is disabled. It can be enabled in /skills.")
    skill = library.read(found, resolve)
    if skill.document.error:
        raise SkillError(f"The skill {found.name} cannot be used. {skill.document.error}")
    return skill


def _active(skill: Skill, *, is_scoped: bool, **given: Any) -> ActiveSkill:
    return ActiveSkill(
        name=skill.name,
        source=skill.source,
        folder=skill.real_folder,
        body=skill.with_folder(skill.document.body),
        scope=valid_patterns(skill) if is_scoped else None,
        file=skill.path if skill.is_command else None,
        **given,
    )
