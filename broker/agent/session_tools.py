"""The tools that one session has. Its prefix, its calls, the lookup and cells all see these and no others."""

from collections.abc import Callable, Collection, Iterator

from broker.permissions.profiles import has_tool
from broker.state.session import State
from tools.base.tool import Tool
from tools.extensions.registry import ToolRegistry
from tools.extensions.tool_set import ToolSet


class SessionTools(ToolSet):
    def __init__(self, registry: ToolRegistry, state: Callable[[], State]) -> None:
        super().__init__()
        self._registry = registry
        self._state = state

    def __getitem__(self, name: str) -> Tool:
        if self._allows(tool := self._registry[name]):
            return tool
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, tool in self._registry.items() if self._allows(tool))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    async def refresh(self) -> None:
        await self._registry.refresh()

    async def wait_for(self, names: Collection[str]) -> None:
        await self._registry.wait_for([name for name in names if not self.find(name)])

    def _allows(self, tool: Tool) -> bool:
        """Says whether the session has a tool. One that it lacks is neither offered, found nor run."""
        return has_tool(self._state().profile, tool.name)
