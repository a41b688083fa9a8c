"""Parses a SKILL.md, lists its problems, and changes its fields."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, Field

from tools.common.text import JsonObject, Text, valid, valid_json
from tools.skills import call_patterns
from tools.skills.arguments import check_schema
from tools.skills.errors import SkillError
from tools.skills.front_matter import FrontMatter

FILE_NAME = "SKILL.md"
BOM = "\ufeff"
MAX_DESCRIPTION = 1024
MAX_PATTERNS = 200
NAME_RULE = "A name is at most 64 lower-case letters, digits and single hyphens, with no hyphen at either end."
NO_DESCRIPTION = "It has no description, so the model is not told of it."
KNOWN_FIELDS = frozenset(
    {"name", "description", "when_to_use", "when-to-use", "allowed-tools", "parameters", "argument-hint", "arguments"}
    | {"user-invocable", "disable-model-invocation", "author", "metadata", "license", "version", "compatibility"}
)
BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class SkillProblem(BaseModel, frozen=True, defer_build=True):
    level: Literal["error", "warning"] = Field(description="A skill with an error cannot be used.")
    message: Text


class Fields(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """The parts of a SKILL.md that a form shows. In a change, one that is left out stays as it is."""

    name: Text = ""
    description: Text = ""
    parameters: JsonObject | None = Field(default=None, description="A JSON Schema of an object; null for none.")
    allowed_tools: tuple[Text, ...] | None = Field(default=None, description="Patterns; null for no limit.")
    body: Text = ""


@dataclass(frozen=True)
class SkillDocument:
    name: str
    description: str = ""
    allowed_tools: tuple[str, ...] | None = None
    """The patterns as they are written."""
    parameters: dict[str, Any] | None = None
    argument_hint: str = ""
    argument_names: tuple[str, ...] = ()
    author: str | None = None
    user_invocable: bool = True
    model_invocable: bool = True
    when_to_use: str = ""
    ignored_fields: tuple[str, ...] = ()
    body: str = ""
    problems: tuple[SkillProblem, ...] = ()

    @property
    def purpose(self) -> str:
        """Returns what the model is told, to choose the skill by."""
        return f"{self.description} {self.when_to_use}".strip()

    @property
    def error(self) -> str | None:
        return next((problem.message for problem in self.problems if problem.level == "error"), None)

    @property
    def fields(self) -> Fields:
        return Fields(**{name: getattr(self, name) for name in Fields.model_fields})


def is_name(name: str) -> bool:
    return len(name) <= 64 and bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))


def require_name(name: str) -> None:
    if not is_name(name):
        raise SkillError(f"{name[:80]!r} is not a skill's name. {NAME_RULE}")


def error(message: str) -> SkillProblem:
    return SkillProblem(level="error", message=message)


def warning(message: str) -> SkillProblem:
    return SkillProblem(level="warning", message=message)


def decode(data: bytes) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SkillError(f"{FILE_NAME} is not UTF-8 text. Save it as UTF-8.")
    return normalise(text)


def normalise(text: str) -> str:
    return re.sub(r"\r(\r?\n)?", "\n", text.lstrip(BOM))


def encode(content: str, like: bytes) -> bytes:
    """Encodes text with the byte order mark and the line endings that `like` has."""
    mark = BOM if like.startswith(BOM.encode()) else ""
    return (mark + content.replace("\n", "\r\n" if b"\r\n" in like else "\n")).encode()


def parse(content: str, folder_name: str, *, is_command: bool = False) -> SkillDocument:
    """Parses a SKILL.md. It never raises: what is wrong is in `problems`."""
    try:
        front = FrontMatter(content)
    except SkillError as failure:
        return SkillDocument(folder_name, problems=(error(str(failure)),))
    name, problems = (folder_name, []) if is_command else _name(front.text("name"), folder_name)
    description = valid(front.text("description"))
    document = SkillDocument(name, description, body=_trimmed(front.body))
    try:
        document = replace(
            document,
            allowed_tools=_allowed_tools(front),
            parameters=_parameters(front),
            argument_hint=valid(front.text("argument-hint")),
            argument_names=tuple(re.findall(r"\w[\w-]*", front.text("arguments"))),
            author=_author(front),
            when_to_use=valid(front.text("when_to_use") or front.text("when-to-use")),
            ignored_fields=tuple(valid(field[:60]) for field in front.fields if field not in KNOWN_FIELDS),
            user_invocable=_boolean(front, "user-invocable", default=True),
            model_invocable=not _boolean(front, "disable-model-invocation", default=False),
        )
        problems += _lint(front, document, is_command=is_command)
    except SkillError as failure:
        problems.append(error(str(failure)))
    return replace(document, problems=tuple(problems))


def change(content: str, fields: Fields) -> str:
    """Writes the fields that are given and differ. Raises SkillError."""
    front, before = FrontMatter(content), parse(content, "")
    wanted = {name: getattr(fields, name) for name in fields.model_fields_set}
    for name in ("name", "description"):
        if name in wanted and (line := " ".join(wanted[name].split())) != front.text(name):
            front = front.with_field(name, line)
    if (tools := wanted.get("allowed_tools", before.allowed_tools)) != before.allowed_tools:
        front = front.with_field("allowed-tools", None if tools is None else " ".join(tools) or [])
    if (parameters := wanted.get("parameters", before.parameters)) != before.parameters:
        front = front.with_field("parameters", parameters)
    if (body := _trimmed(normalise(wanted.get("body", front.body)))) != _trimmed(front.body):
        if not front.fields:  # Or a body that starts with `---` would become the front matter.
            front = front.with_field("name", "")
        front.body = f"\n{body}\n"
    return front.content


def _trimmed(body: str) -> str:
    return body.lstrip("\n").rstrip()


def _name(declared: str, folder_name: str) -> tuple[str, list[SkillProblem]]:
    if is_name(declared):
        return declared, []
    if not (declared or folder_name):
        return "", [error("Give it a name.")]
    failure = f"{(declared or folder_name)[:80]!r} is not a valid name"
    if not is_name(folder_name):
        return folder_name, [error(f"{failure}. {NAME_RULE}")]
    return folder_name, [warning(f"{failure}, so the folder's is used. {NAME_RULE}")] if declared else []


def _allowed_tools(front: FrontMatter) -> tuple[str, ...] | None:
    if "allowed-tools" not in front.fields:
        return None
    value = front.value("allowed-tools")
    items = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(item, str) for item in items):
        raise SkillError("`allowed-tools` should be names of tools. Put quotes around a pattern that has `: ` in it.")
    # In `[Read, Bash(a, b)]` YAML takes each comma for the end of an item, and in a quoted one it takes none.
    found = call_patterns.split(valid(re.sub(r"^\[(.*)\]$", r"\1", ", ".join(items))))
    if len(found) > MAX_PATTERNS:
        raise SkillError(f"`allowed-tools` has more than {MAX_PATTERNS} entries.")
    return tuple(found)


def _parameters(front: FrontMatter) -> dict[str, Any] | None:
    """Returns the schema in `parameters`. Other agents use that field in other shapes, which are ignored."""
    schema = valid_json(front.value("parameters"))
    if not isinstance(schema, dict) or not (isinstance(schema.get("type"), str) or "properties" in schema):
        return None
    check_schema(schema)
    return schema


def _author(front: FrontMatter) -> str | None:
    metadata = front.value("metadata")
    author = front.text("author") or (metadata.get("author") if isinstance(metadata, dict) else None)
    return valid(author) if isinstance(author, str) else None


def _boolean(front: FrontMatter, field: str, *, default: bool) -> bool:
    value = front.text(field).lower()
    if value and value not in BOOLEANS:
        raise SkillError(f"`{field}` should be true or false.")
    return BOOLEANS.get(value, default)


def _lint(front: FrontMatter, document: SkillDocument, *, is_command: bool) -> list[SkillProblem]:
    if not (front.fields or document.body):
        return [error(f"{FILE_NAME} is empty.")]
    if not front.fields and re.search(r"(?m)^(name|description|allowed-tools):", front.body):
        return [error("The front matter must come first in the file, between two lines of `---`.")]
    if is_command:  # The warnings are for a skill that is being written.
        return []
    warnings = [f"`{field}` is not valid YAML without quotes. Saving adds them." for field in front.quoted]
    if not document.purpose:
        warnings.append(NO_DESCRIPTION)
        warnings += [
            f"Write `{each}` in lower case." for each in front.fields if each in ("Description", "DESCRIPTION")
        ]
    if len(document.purpose) > MAX_DESCRIPTION:
        warnings.append(f"The description is over {MAX_DESCRIPTION:,} characters. The model gets its start.")
    if front.is_cut_by_hash("description"):
        warnings.append("The description ends at its `#`, which starts a comment. Put it in quotes to keep the rest.")
    if document.allowed_tools == () and front.value("allowed-tools") != []:
        warnings.append("`allowed-tools` is empty, which admits no tool. Remove the line for no limit.")
    if document.allowed_tools is None:
        lookalikes = [each for each in front.fields if re.fullmatch(r"(?i)((dis)?allow(ed)?[-_ ]?)?tools?", each)]
        warnings += [f"`{field}` sets no limit. The field for that is `allowed-tools`." for field in lookalikes]
    if document.parameters is None and front.value("parameters"):
        warnings.append("`parameters` is not a JSON Schema with `type: object`, so arguments are not checked.")
    return list(map(warning, warnings))
