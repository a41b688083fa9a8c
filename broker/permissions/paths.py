"""Decides which paths a session's tools may read and write."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from broker.permissions.confinement import Confinement
from broker.permissions.isolation import OFF_LIMITS, Reach
from broker.permissions.policy import why_read_only
from broker.permissions.prohibitions import Prohibitions
from broker.state.folder import SessionFolder, memory_in
from broker.state.session import State
from tools.base.context import Access
from tools.errors import ToolError
from tools.sandbox.git import protection
from tools.sandbox.layout import Layout
from tools.skills.call_patterns import locate


class PathPolicy:
    """Checks paths under the mode and the sandbox of one state. It reads the disk, so call it in a thread."""

    def __init__(self, state: State, confinement: Confinement) -> None:
        self.state = state
        self.workspace = Path(state.workspace)
        self.secrets = confinement.named_secrets
        self._confinement = confinement

    def check_path(self, path: str, access: Access) -> Path:
        """Returns where the path really leads. Raises ToolError if that is off limits."""
        if access == "write" and self.state.is_read_only:
            raise ToolError(why_read_only(self.state))
        if access == "write" and _leads_into(self._protected_places(), self.workspace / os.path.expanduser(path)):
            raise ToolError(
                "Refused: the person's skills, agents, extensions, hooks and mcp.json cannot be changed this way. "
                "For a skill, use the skill tool."
            )
        if access == "write" and _leads_into(self._memory_places(), self.workspace / os.path.expanduser(path)):
            raise ToolError("Refused: the memory cannot be changed this way. Use the memory tool.")
        if self.state.sandbox == "off":
            location = locate(self.workspace, path)
            if self.state.isolation and self._reach.is_closed(location):
                raise ToolError(OFF_LIMITS)
            return location
        location = self._layout.locate(path)
        if not (access == "read" and self._is_own_output(location)):
            self._layout.require(location, access)
        if access == "write":
            protection.require_writable(self._layout, self._confinement.home, location)
        return location

    def check_for_tool(self, path: str, access: Access) -> Path:
        """Also applies the `deny` rules. They bind the agent, and must not hide a hook or a setting from Moorage."""
        location = self.check_path(path, access)
        self._prohibitions.check_path(path, access)
        return location

    def readable(self, path: Path) -> Path:
        return self.check_path(str(path), "read")

    @cached_property
    def _prohibitions(self) -> Prohibitions:
        return self._confinement.prohibitions(self.state)

    @cached_property
    def _layout(self) -> Layout:
        return self._confinement.layout(self.state)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.state, self._confinement)

    def _is_own_output(self, location: Path) -> bool:
        """Tools may read a command's output. Programs may not, since the pipes that control it lie beside it."""
        records = SessionFolder(self._confinement.home, self.state.id).path / "processes"
        return location.name == "output" and location.parent.parent == records.resolve()

    def _memory_places(self) -> list[str]:
        """Returns where the memory is kept, along with this session's copy. Each file may be a link to elsewhere."""
        memory = memory_in(self._confinement.settings_home)
        places = [memory, *memory.glob("*.md"), SessionFolder(self._confinement.home, self.state.id).memory]
        return list(map(os.path.realpath, places))

    def _protected_places(self) -> list[str]:
        """Returns where a write would get round the limits on skills, or make the server run the agent's code."""
        confinement = self._confinement
        extensions = [
            confinement.extensions_dir,
            *(confinement.settings_home / name for name in ("mcp.json", "agents")),
        ]
        extensions += [*confinement.hook_files, *confinement.hook_scripts]
        with suppress(OSError):
            extensions += confinement.extensions_dir.iterdir()  # Each may be a link to elsewhere.
        return [*confinement.skills.protected_paths(), *map(os.path.realpath, extensions)]


def _leads_into(places: list[str], path: Path) -> bool:
    """Says whether a path enters one of the places, in any letter case, even if a link leads out again."""
    starts = tuple(os.path.join(place, "").casefold() for place in places)
    ways = [path, *(folder for folder in path.parents if ".." not in path.relative_to(folder).parts)]
    return any(os.path.join(os.path.realpath(way), "").casefold().startswith(starts) for way in ways)
