"""Decides which servers of a project's `.mcp.json` a session may have, and makes them."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from broker.mcp import project_file
from broker.mcp.logins import Logins
from broker.mcp.project_file import ProjectFile, ProjectServer
from broker.mcp.switches import Switches
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol.events import AgentProfile, TrustItem
from broker.state.session import State
from tools.common.addresses import AddressPolicy
from tools.errors import ToolError
from tools.extensions.mcp.config import InactiveEntry, McpEntry
from tools.extensions.mcp.credentials import ServerId
from tools.extensions.mcp.project_target import ProjectTarget, SessionAccess
from tools.extensions.mcp.server import McpServer
from tools.extensions.registry import ToolRegistry

SWITCHED_OFF = "It is switched off for this project, in /settings."
SHADOWED = "Your own server of that name is used. To use this one, switch yours off for this project in /settings."
OFFLINE = "It is at an address, and this session's sandbox is offline."
NOT_FOR_THIS_AGENT = "This kind of sub-agent may call none of its tools."
NOT_ASKED = "You have not trusted it yet. A session asks at its next message."
REFUSED = "You chose not to trust it. To be asked again, see Trust in /settings."
CHANGED = "It has changed since you trusted it. The session asks again at its next message."


@dataclass(frozen=True)
class ProjectPolicy:
    registry: ToolRegistry
    switches: Switches
    logins: Logins
    trust: Trust
    confinement: Confinement
    addresses: AddressPolicy

    async def read(self, state: State) -> ProjectFile:
        return await asyncio.to_thread(project_file.read, PathPolicy(state, self.confinement))

    def to_trust(self, paths: PathPolicy) -> list[TrustItem]:
        """Returns the servers that only trust could keep from starting. It blocks."""
        return [each.item for each in project_file.read(paths).servers if not self._obstacle(paths.state, each)]

    def why_unused(self, state: State, server: ProjectServer) -> str | None:
        """Returns why a session does not get a server, or None if it does."""
        verdicts = {True: None, False: REFUSED, None: NOT_ASKED}
        return self._obstacle(state, server) or verdicts[self.trust.verdict(state, server.item)]

    def target(self, state: State, server: ProjectServer) -> ProjectTarget:
        assert isinstance(server.entry, McpEntry)

        async def check(url: str | None) -> None:
            # A server that has died is started again, and by then its script may be another.
            if not any(
                each == server and not self.why_unused(state, each) for each in (await self.read(state)).servers
            ):
                raise ToolError(CHANGED)
            if url:
                await self.addresses.check(url)

        session = SessionAccess(Path(state.workspace), check, partial(self.confinement.wrapper, state))
        return ProjectTarget(ServerId(server.name, state.project_folder), server.entry, self.logins, session)

    def make(self, state: State, server: ProjectServer, on_tools_changed: Callable[[], None]) -> McpServer:
        assert isinstance(server.entry, McpEntry)
        environment = partial(self.confinement.environment, state)
        return McpServer(server.name, server.entry, self.target(state, server), environment, on_tools_changed)

    def _obstacle(self, state: State, server: ProjectServer) -> str | None:
        project, entry = state.project_folder, server.entry
        if isinstance(entry, InactiveEntry):
            return entry.problem or "It is disabled in .mcp.json."
        if self.switches.is_off(project, ServerId(server.name, project)):
            return SWITCHED_OFF
        own = self.registry.mcp_json.content.get(server.name)
        if isinstance(own, McpEntry) and not self.switches.is_off(project, ServerId(server.name)):
            return SHADOWED
        if state.lacks("extensions"):
            return "The session's webhook does not allow MCP servers."
        if state.profile and not _may_call(state.profile, server.name):
            return NOT_FOR_THIS_AGENT
        return OFFLINE if entry.url and state.sandbox == "offline" else None


def _may_call(profile: AgentProfile, server: str) -> bool:
    """Says whether a sub-agent may have a use for a server, whose tools are not known before it has started."""
    named = re.compile(rf"\*|{re.sub('[^A-Za-z0-9]', '.', server)}", re.IGNORECASE)
    tools = ([pattern.partition("(")[0] for pattern in patterns] for patterns in profile.allowed)
    return not profile.is_read_only and all(any(map(named.search, each)) for each in tools)
