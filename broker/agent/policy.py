"""The gate: the one place that decides what a call, or a step inside one, may do."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from broker.agent.agent import Services
from broker.errors import Refusal
from broker.events import Mode, Sandbox
from broker.state import State
from tools.context import Access
from tools.result import ToolError
from tools.skills.active import check_scope
from tools.skills.patterns import locate
from tools.tool import Tool


def require_supported(mode: Mode | None, sandbox: Sandbox | None) -> None:
    """A protection that is asked for and not given must never pass in silence."""
    if mode not in (None, "full"):
        raise Refusal("unsupported", f"The mode {mode} is not available in this version; only full is.")
    if sandbox not in (None, "off"):
        raise Refusal("unsupported", f"The sandbox {sandbox} is not available in this version; only off is.")


async def check_call(state: State, tool: Tool, arguments: Mapping[str, Any]) -> None:
    """Raises ToolError if the call may not run."""
    _check_access(state, tool.access_for(arguments))
    if any(skill.scope is not None for skill in state.active_skills):
        await asyncio.to_thread(check_scope, state.active_skills, tool.name, arguments, Path(state.workspace))


def changes_the_gate(tool: Tool, arguments: Mapping[str, Any]) -> bool:
    """Such a call runs alone, so that the calls after it meet the gate as it leaves it."""
    return tool.name == "skill" and arguments["action"] == "load"


def check_path(state: State, services: Services, path: str, access: Access) -> Path:
    """Blocks."""
    _check_access(state, access)
    workspace = Path(state.workspace)
    if access == "write" and _leads_into(_guarded_places(services), workspace / os.path.expanduser(path)):
        raise ToolError(
            "Refused: the person's skills, extensions and mcp.json cannot be changed this way. "
            "For a skill, use the skill tool."
        )
    return locate(workspace, path)


def _guarded_places(services: Services) -> list[str]:
    """Writing there would get round the guards on skills, or have the server run the agent's code."""
    extensions = [services.tools.folder, services.home / "mcp.json"]
    with suppress(OSError):
        extensions += services.tools.folder.iterdir()  # Each may be a link to elsewhere.
    return [*services.skills.guarded_places(), *map(os.path.realpath, extensions)]


def _leads_into(places: list[str], path: Path) -> bool:
    """Also by way of a link that leads out again, and in any letter case, which some disks ignore."""
    starts = tuple(os.path.join(place, "").casefold() for place in places)
    ways = [path, *(folder for folder in path.parents if ".." not in path.relative_to(folder).parts)]
    return any(os.path.join(os.path.realpath(way), "").casefold().startswith(starts) for way in ways)


def _check_access(state: State, access: Access) -> None:
    if access == "write" and (state.mode, state.sandbox) != ("full", "off"):
        raise ToolError("Refused: this session's mode and sandbox allow no changes.")
