"""The tools that one session has. Its prefix, its calls, the lookup and cells all see these and no others."""

import asyncio
from collections.abc import Callable, Collection, Iterator

from broker.mcp.service import McpService
from broker.permissions import isolation
from broker.permissions.profiles import has_tool
from broker.state.session import State
from tools.base.tool import Tool
from tools.extensions.registry import CALL_WAIT_SECONDS, ToolRegistry
from tools.extensions.tool_set import ToolSet

PROJECT_WAIT_SECONDS = 20
"""Longer than for the home's servers, which are already running when a turn begins."""


class SessionTools(ToolSet):
    def __init__(self, registry: ToolRegistry, mcp: McpService, state: Callable[[], State]) -> None:
        super().__init__()
        self._registry = registry
        self._mcp = mcp
        self._state = state

    def __getitem__(self, name: str) -> Tool:
        tool = self._registry.get(name)
        if tool is None or self._is_off(tool.mcp_server):
            tool = self._of_project()[name]
        if self._allows(tool):
            return tool
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        shared = self._shared()
        return (name for name, tool in (shared | self._of_project() | shared).items() if self._allows(tool))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    async def refresh(self) -> None:
        await self._start_project_servers()
        # The person has no Reconnect for these, and may just have installed what one lacked.
        await asyncio.gather(self._registry.refresh(), *(each.retry() for each in self._mcp.running.of(self._state())))
        await self._wait_for_project_servers(PROJECT_WAIT_SECONDS)

    async def wait_for(self, names: Collection[str]) -> None:
        if not all(map(self.find, names)):
            await self._start_project_servers()
            await self._registry.wait_for([name for name in names if not self.find(name)])
        if not all(map(self.find, names)):
            await self._wait_for_project_servers(CALL_WAIT_SECONDS)

    async def _start_project_servers(self) -> None:
        await self._registry.scan()
        if self._state().turn:
            await self._mcp.running.match(self._state, self._shared())

    async def _wait_for_project_servers(self, seconds: float) -> None:
        for server in self._mcp.running.of(self._state()):
            await server.wait_until_started(seconds)

    def _shared(self) -> dict[str, Tool]:
        return {name: tool for name, tool in self._registry.items() if not self._is_off(tool.mcp_server)}

    def _of_project(self) -> dict[str, Tool]:
        return {tool.name: tool for named in self._mcp.running.of(self._state()).values() for tool in named.tools}

    def _is_off(self, server: str | None) -> bool:
        return server is not None and self._mcp.is_off(self._state(), server)

    def _allows(self, tool: Tool) -> bool:
        """Says whether the session has a tool. One that it lacks is neither offered, found nor run."""
        return has_tool(self._state().profile, tool.name) and isolation.has_tool(self._state(), tool)
