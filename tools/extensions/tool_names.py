"""Gives the extensions' tools their names. The same extensions always give the same tools in the same order."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tools.base.result import Result
from tools.base.tool import Declaration, Tool
from tools.extensions import lookup
from tools.extensions.context import ExtensionCall
from tools.extensions.extension import Extension, ExtensionTool

MAX_TOOLS = 1000
NAME_LENGTH = 64
DESCRIPTION_CHARACTERS = 2000


@dataclass
class NamedTools:
    """One extension's tools as the model sees them, with notes on those that were renamed or left out."""

    tools: list[Tool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def assign_names(
    builtin: Mapping[str, Tool], extensions: Iterable[Extension]
) -> tuple[dict[str, Tool], dict[Extension, NamedTools]]:
    """Returns all tools by name, and each extension's part of them."""
    tools, owners = dict(builtin), dict.fromkeys([*builtin, lookup.FIND, lookup.USE], "Moorage")
    by_extension: dict[Extension, NamedTools] = {}
    for extension in extensions:
        named = by_extension[extension] = NamedTools()
        surplus = 0
        # A name that is valid as it is keeps it, whatever other names are turned into.
        for tool in sorted(extension.tools, key=lambda tool: tool.name != _sanitized(tool.name)):
            wanted = _name(extension, tool)
            name = _with_hash(wanted, extension, tool) if wanted in owners and extension.kind == "mcp" else wanted
            if name in owners:
                named.notes.append(f"{name} is left out: {owners[name]} has a tool of that name. Rename it.")
            elif len(tools) >= MAX_TOOLS:
                surplus += 1
            else:
                tools[name], owners[name] = _as_tool(name, extension, tool), extension.name
                named.tools.append(tools[name])
                if name != wanted:
                    named.notes.append(f"{name} is named so because {owners[wanted]} has a tool named {wanted}.")
        if surplus:
            advice = " Choose among them with includeTools in mcp.json." if extension.kind == "mcp" else ""
            named.notes.append(f"Left out: {surplus} of its tools, as Moorage takes {MAX_TOOLS:,} in all.{advice}")
    return tools, by_extension


def _name(extension: Extension, tool: ExtensionTool) -> str:
    if extension.kind == "python":
        return tool.name
    name = _sanitized(f"{extension.name}_{tool.name}")
    name = name if name[0].isalpha() else f"mcp_{name}"
    return name if len(name) <= NAME_LENGTH else _with_hash(name, extension, tool)


def _sanitized(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _with_hash(name: str, extension: Extension, tool: ExtensionTool) -> str:
    digest = hashlib.sha256(ascii((extension.name, tool.name)).encode()).hexdigest()[:6]
    return f"{name[: NAME_LENGTH - len(digest) - 1]}_{digest}"


def _as_tool(name: str, extension: Extension, tool: ExtensionTool) -> Tool:
    async def call(context: ExtensionCall, /, **arguments: Any) -> Result:
        return await extension.call(tool, arguments, context)

    declared = Declaration(name, tool.description.strip()[:DESCRIPTION_CHARACTERS], tool.schema.parameters)
    server = extension.name if extension.kind == "mcp" else None
    return Tool(
        call,
        extension.traits(tool),
        declared=declared,
        is_extension=True,
        mcp_server=server,
        server_instructions=extension.instructions,
    )
