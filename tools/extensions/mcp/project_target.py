"""Fills in an entry of a project's `.mcp.json`, which gets no more than the session's own commands do."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from tools.base.context import Access
from tools.base.traits import Traits
from tools.errors import ToolError
from tools.extensions.mcp.config import PROJECT_FILE, McpEntry
from tools.extensions.mcp.credentials import McpCredentials, ServerId
from tools.extensions.mcp.target import Endpoint, McpTarget, Program
from tools.sandbox import bubblewrap
from tools.shell.child_process import ChildBrokenError

IN_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')


@dataclass(frozen=True)
class SessionAccess:
    workspace: Path
    check: Callable[[str | None], Awaitable[None]]
    """Raises ToolError if the server may no longer start, or may not be at this address."""
    wrapper: Callable[[], Awaitable[list[str]]]
    """Returns the words that go before a command to run it in the session's sandbox."""


class ProjectTarget(McpTarget):
    file = PROJECT_FILE

    def __init__(self, server: ServerId, entry: McpEntry, credentials: McpCredentials, session: SessionAccess) -> None:
        super().__init__(server, entry, session.workspace, None, credentials)
        self._session = session

    def traits(self, access: Access) -> Traits:
        if self._entry.url:
            return Traits(access, uses_network=True, leaves_sandbox=True)
        return Traits(access, is_sandboxed=True)

    async def resolve(self, environment: dict[str, str]) -> Program | Endpoint:
        try:
            target = await super().resolve(environment)
            await self._session.check(target.url if isinstance(target, Endpoint) else None)
            if isinstance(target, Endpoint) or not (wrapper := await self._session.wrapper()):
                return target
        except ToolError as error:
            raise ChildBrokenError(str(error)) from None
        # The entry's variables are set inside. Outside, LD_PRELOAD or PATH would act on the sandbox's own programs.
        own = [f"{name}={value}" for name, value in target.environment.items() if environment.get(name) != value]
        inside = ["env", "--", *own, *IN_FOLDER, str(target.folder), *target.command]
        return Program([*bubblewrap.ending_with_parent(wrapper), *inside], self._session.workspace, environment)

    def _variables(self, environment: dict[str, str]) -> dict[str, str]:
        return environment | dict.fromkeys(("workspaceFolder", "CLAUDE_PROJECT_DIR"), str(self._session.workspace))

    async def _unseal(self) -> dict[str, str | None]:
        return {}
