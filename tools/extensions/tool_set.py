"""The base class of the registry of all tools, and of one session's view of it."""

from abc import abstractmethod
from collections.abc import Collection, Mapping

from tools.base.tool import Tool
from tools.extensions.lookup import lookup_tools


class ToolSet(Mapping[str, Tool]):
    """Tools by name. They come and go as extensions start and stop."""

    def __init__(self) -> None:
        self.lookup = lookup_tools(self)
        """The tools that reach those which a request leaves out. They are not among the items."""

    def find(self, name: str) -> Tool | None:
        """Returns the tool that a call names, which may be one of the lookup's."""
        return self.get(name) or self.lookup.get(name)

    @abstractmethod
    async def refresh(self) -> None:
        """Applies the changes on disk, and waits briefly for new extensions to list their tools."""

    @abstractmethod
    async def wait_for(self, names: Collection[str]) -> None:
        """Waits for missing tools while extensions start, since a call may predate a restart or a change."""
