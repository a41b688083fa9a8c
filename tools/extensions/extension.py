"""The base class of Python files and MCP servers: it starts, lists tools, runs calls and stops."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tools.base.context import Access
from tools.base.result import Result
from tools.base.traits import Traits
from tools.errors import ToolError
from tools.extensions.context import ExtensionCall
from tools.extensions.schemas import PlainSchema

START_SECONDS = 30
CALL_SECONDS = 60
MAX_CALL_SECONDS = 3600
PREDECESSOR_WAIT_SECONDS = 3
CANCEL_AGAIN_SECONDS = 5

Kind = Literal["python", "mcp"]
Status = Literal["starting", "ready", "failed", "disabled"]
SignInState = Literal["needed", "signed_in"]
EnvironmentFactory = Callable[[], dict[str, str]]


@dataclass(frozen=True)
class ExtensionTool:
    """A tool as its extension describes it. `tool_names` gives it the name that the model sees."""

    name: str
    description: str
    schema: PlainSchema
    access: Access
    timeout: float


class Extension(ABC):
    kind: Kind

    def __init__(self, name: str, on_tools_changed: Callable[[], None]) -> None:
        self.name = name
        self.status: Status = "starting"
        self.error: str | None = None
        self.call_error: str | None = None
        """Why the latest call got no answer."""
        self.instructions = ""
        """What an MCP server says about the use of its tools."""
        self.notes: tuple[str, ...] = ()
        self.tools: tuple[ExtensionTool, ...] = ()
        self.started_at = asyncio.get_running_loop().time()
        self.first_start_done = asyncio.Event()
        """Set once the first start has succeeded or failed."""
        self._on_tools_changed = on_tools_changed
        self._task: asyncio.Task[None] | None = None
        self._is_stopping = False
        self._running_calls = 0
        self._idle = asyncio.Event()

    @property
    @abstractmethod
    def address(self) -> str:
        """Identifies the extension for the person, without any secret."""

    @abstractmethod
    async def _run(self) -> None:
        """Starts the extension, and holds its processes and connections until cancelled."""

    @abstractmethod
    async def _call(self, tool: ExtensionTool, arguments: Mapping[str, Any], context: ExtensionCall) -> Result: ...

    @property
    def sign_in(self) -> SignInState | None:
        return None

    def traits(self, tool: ExtensionTool) -> Traits:
        return Traits(tool.access, leaves_sandbox=True)  # It runs with the server's rights.

    async def wait_until_started(self, seconds: float) -> None:
        """Waits until `seconds` after the start at most, so an extension that hangs delays only the first turns."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self.started_at + seconds):
                await self.first_start_done.wait()

    def start(self, predecessor: asyncio.Task[None] | None) -> None:
        """Starts the extension in the background. `predecessor` is the task that stops its previous version."""

        async def run() -> None:
            if predecessor:  # It may hold a port or a lock.
                await asyncio.wait([predecessor], timeout=PREDECESSOR_WAIT_SECONDS)
            await self._run()

        self._task = asyncio.create_task(run())

    async def call(self, tool: ExtensionTool, arguments: Mapping[str, Any], context: ExtensionCall) -> Result:
        if self._is_stopping:
            raise ToolError(f"Not run: {self.name} has just been changed or restarted. Send the call again.")
        self._running_calls += 1
        self._idle.clear()
        try:
            return await self._call(tool, tool.schema.restore(arguments), context)
        finally:
            self._running_calls -= 1
            if not self._running_calls:
                self._idle.set()

    async def stop(self) -> None:
        """Refuses new calls, waits for the running ones, and then ends the extension."""
        self._is_stopping = True
        if self._running_calls:
            await self._idle.wait()
        # The HTTP library can swallow a cancellation that comes while it connects.
        while self._task and self._task.cancel():
            await asyncio.wait([self._task], timeout=CANCEL_AGAIN_SECONDS)
        self.first_start_done.set()

    def _set_tools(self, tools: tuple[ExtensionTool, ...], instructions: str = "") -> None:
        if (tools, instructions) != (self.tools, self.instructions):
            self.tools, self.instructions = tools, instructions
            self._on_tools_changed()

    def _set_status(self, status: Status, error: str | None = None) -> None:
        self.status, self.error = status, error
        self.first_start_done.set()


def with_output(message: str, output: str) -> str:
    """Appends a process's last output to an error message."""
    return f"{message} Its last output:\n{output}" if output else message
