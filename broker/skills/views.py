"""Describes skills for clients."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from tools.common import text_file
from tools.common.text import JsonObject, Text
from tools.errors import ToolError
from tools.skills import files
from tools.skills.commands import parse_command
from tools.skills.document import Fields, SkillProblem, decode, parse, warning
from tools.skills.editing.versions import Version, VersionKind
from tools.skills.library import SkillIndex
from tools.skills.scan import Skill, Source, read_bytes


class SkillSummary(BaseModel, frozen=True, defer_build=True):
    name: Text
    description: Text
    source: Source
    folder: Text
    tools: list[str] | None = Field(description="Moorage's names of the tools that it may call; null for no limit.")
    allowed_tools: tuple[Text, ...] | None = Field(description="Its patterns, as they are written.")
    parameters: JsonObject | None
    argument_hint: Text
    author: Text | None
    problems: list[SkillProblem]
    disabled: bool
    shadowed_by: Source | None = Field(description="The source of the skill that has its name instead.")
    runnable: bool = Field(description="Whether `/name` runs it.")
    is_command: bool = Field(description="Whether it is a command file, whose `allowed_tools` approve and don't limit.")


class SkillList(BaseModel, frozen=True, defer_build=True):
    skills: list[SkillSummary] = Field(description="One for each name, sorted by it.")
    shadowed: list[SkillSummary] = Field(description="The skills that another of the same name hides.")
    notes: list[Text] = Field(description="The limits that the search reached, and the folders that it could not read.")
    tools: list[str] = Field(description="The names of all available tools.")


class SkillFile(BaseModel, frozen=True, defer_build=True):
    path: Text
    size: int


class SkillDetail(SkillSummary, frozen=True):
    content: Text | None = Field(description="SKILL.md with LF endings and no byte order mark; null if unreadable.")
    body: Text
    version: str | None = Field(description="Send it with a save, which then notices a change made elsewhere.")
    files: list[SkillFile] = Field(description="The skill's files other than SKILL.md.")


class SkillDraft(BaseModel, frozen=True, defer_build=True):
    content: Text = Field(description="The whole file, with the given fields written into it.")
    fields: Fields
    problems: list[SkillProblem] = Field(description="If one is an error, the draft cannot be saved.")


class SkillVersion(BaseModel, frozen=True, defer_build=True):
    id: str
    name: Text
    at: datetime = Field(description="When it was overwritten or deleted.")
    kind: VersionKind = Field(
        description="A `changed` version holds only the file at `path`; the others hold a whole skill."
    )
    path: Text


def summary(skill: Skill, index: SkillIndex, tools: Collection[str]) -> SkillSummary:
    document, patterns = skill.document, skill.patterns
    winner = index.by_name.get(skill.name, skill)
    problems = [*document.problems, *tool_problems(skill, tools)]
    if winner.path != skill.path:
        problems.append(warning(f"The {winner.source} skill in {winner.folder} has this name, and is used instead."))
    elif not skill.disabled:
        hidden = [each for each in index.all_by_name[skill.name][1:] if not each.disabled]
        problems += [warning(f"It hides the {each.source} skill in {each.folder}.") for each in hidden[:10]]
    return SkillSummary(
        name=skill.name,
        description=document.description,
        source=skill.source,
        folder=str(skill.folder),
        tools=None
        if patterns is None
        else list(dict.fromkeys(name for each in patterns for name in tools if each.names_tool(name))),
        allowed_tools=document.allowed_tools,
        parameters=document.parameters,
        argument_hint=document.argument_hint,
        author=document.author,
        problems=problems,
        disabled=skill.disabled,
        shadowed_by=None if winner.path == skill.path else winner.source,
        is_command=skill.is_command,
        runnable=winner.path == skill.path and document.user_invocable and not (skill.disabled or document.error),
    )


def detail(skill: Skill, index: SkillIndex, tools: Collection[str], limit: int) -> SkillDetail:
    """Reads a skill's file once, so that its text, its fields and its version agree, and describes it."""
    content = version = None
    try:
        data = read_bytes(Path(skill.path), files.MAX_BYTES)
        version = files.tag(data)
        if len(data) <= limit and skill.is_command:
            content = text_file.decode(data)
            skill = replace(skill, document=parse_command(content, skill.name))
        elif len(data) <= limit:
            content = decode(data)
            skill = replace(skill, document=parse(content, skill.folder.name))
    except (ToolError, UnicodeError):
        pass  # The reason is among its problems.
    return SkillDetail(
        **dict(summary(skill, index, tools)),
        content=content,
        body=skill.document.body,
        version=version,
        files=[SkillFile(path=path, size=size) for path, size in files.sizes(skill).items()],
    )


def skill_version(version: Version) -> SkillVersion:
    return SkillVersion(id=version.id, name=version.name, at=version.at, kind=version.kind, path=version.file)


def tool_problems(skill: Skill, tools: Collection[str]) -> list[SkillProblem]:
    problems = []
    for written, pattern in zip(skill.document.allowed_tools or (), skill.patterns or (), strict=True):
        if not pattern.is_valid:
            problems.append(warning(f"The pattern `{written[:200]}` is not understood, so it admits nothing."))
        elif not any(map(pattern.names_tool, tools)):
            problems.append(warning(f"There is no tool for `{written[:200]}` now, so it admits nothing."))
    return problems
