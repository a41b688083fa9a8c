"""An MCP server as an extension. It reconnects, with backoff, whenever the connection is lost."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tools.base.context import Access
from tools.base.result import Result
from tools.base.traits import Traits
from tools.common import importing
from tools.common.text import shorten, valid
from tools.common.untrusted import fence
from tools.extensions import extension
from tools.extensions.context import ExtensionCall
from tools.extensions.extension import EnvironmentFactory, Extension, ExtensionTool, SignInState, with_output
from tools.extensions.mcp.config import McpEntry
from tools.extensions.mcp.target import McpTarget
from tools.extensions.results import ReturnedFile, build_result
from tools.extensions.schemas import SchemaTooLargeError, plain_schema
from tools.shell.child_process import ChildBrokenError

if TYPE_CHECKING:
    from tools.extensions.mcp.connection import McpConnection

MIN_BACKOFF_SECONDS = 1
MAX_BACKOFF_SECONDS = 300
STABLE_SECONDS = 60
RETRY_WAIT_SECONDS = 2
# Removing tools changes the start of every session's requests, which invalidates the provider's cache.
KEEP_TOOLS_SECONDS = 600
ERROR_CHARACTERS = 3000
MAX_INSTRUCTIONS = 100_000


class McpServer(Extension):
    kind = "mcp"

    def __init__(
        self,
        name: str,
        entry: McpEntry,
        target: McpTarget,
        environment: EnvironmentFactory,
        on_tools_changed: Callable[[], None],
    ) -> None:
        super().__init__(name, on_tools_changed)
        self._entry = entry
        self._target = target
        self._environment = environment
        self._connection: McpConnection | None = None
        self._reconnect_now = asyncio.Event()
        self._attempt_done = asyncio.Event()

    @property
    def address(self) -> str:
        return self._target.address

    @property
    def sign_in(self) -> SignInState | None:
        if (login := self._target.login) is None:
            return None
        return "needed" if login.challenge else "signed_in" if login.is_signed_in else None

    def traits(self, tool: ExtensionTool) -> Traits:
        return self._target.traits(tool.access)

    @property
    def _start_seconds(self) -> float:
        return max(extension.START_SECONDS, self._entry.timeout_seconds or 0)

    async def _run(self) -> None:
        clock = asyncio.get_running_loop().time
        backoff, last_seen = MIN_BACKOFF_SECONDS, clock()
        while True:
            started_at = clock()
            problem = await self._stay_connected()
            if self.status == "ready":
                last_seen = clock()
                backoff = MIN_BACKOFF_SECONDS if last_seen - started_at > STABLE_SECONDS else backoff
            else:
                self._reconnect_now.clear()
                self._attempt_done.set()
            if clock() - last_seen > KEEP_TOOLS_SECONDS:
                self._set_tools(())
            self._set_status("failed", shorten(valid(self._target.mask(problem)), ERROR_CHARACTERS))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reconnect_now.wait(), backoff)
            backoff = min(backoff * 2, MAX_BACKOFF_SECONDS)

    async def _stay_connected(self) -> str:
        """Connects and keeps the tool list current. Returns why the connection failed or ended."""
        connection = None
        try:
            target = await self._target.resolve(self._environment())
            module = await importing.load("tools.extensions.mcp.connection")
            connection = module.McpConnection(target)
            async with asyncio.timeout(self._start_seconds) as deadline, connection.open():
                try:
                    while not connection.is_lost:
                        await self._list_tools(connection)
                        deadline.reschedule(None)
                        await connection.wait_until_stale()
                        deadline.reschedule(asyncio.get_running_loop().time() + self._start_seconds)
                finally:
                    self._connection = None
                raise ChildBrokenError("The connection was lost.")
        except TimeoutError:
            problem = f"It did not answer in {self._start_seconds:g} s."
        except ChildBrokenError as error:
            problem = str(error)
        except Exception as error:  # Calls wait on this task, so nothing may end it.
            problem = f"Moorage met an unexpected error: {type(error).__name__}: {error}"
        return with_output(problem, connection.output if connection else "")

    async def _list_tools(self, connection: "McpConnection") -> None:
        connection.stale.clear()
        listing, is_complete = await connection.list_tools()
        tools, notes = await asyncio.to_thread(self._convert_tools, listing)
        if not is_complete:
            notes.append(f"Its list of tools goes on; only the first {len(listing):,} were read.")
        if self._entry.ignored_fields:
            notes.append(f"Ignored in {self._target.file}: {', '.join(self._entry.ignored_fields)}.")
        self._connection, self.notes = connection, tuple(notes)
        self._set_tools(tools, valid(self._target.mask_credentials(connection.instructions[:MAX_INSTRUCTIONS])).strip())
        self._set_status("ready")
        self._reconnect_now.clear()
        self._attempt_done.set()

    def _convert_tools(self, listing: list[Any]) -> tuple[tuple[ExtensionTool, ...], list[str]]:
        entry, tools, notes = self._entry, [], []
        for listed in sorted(listing, key=lambda listed: listed.name):
            try:
                if entry.includes(listed.name):
                    description = valid(listed.description or listed.title or listed.name)
                    schema, timeout = plain_schema(listed.input_schema), entry.timeout_seconds or extension.CALL_SECONDS
                    access: Access = "read" if entry.is_read_only(listed.name) else "write"
                    tools.append(ExtensionTool(listed.name, description, schema, access, timeout))
            except SchemaTooLargeError as error:
                notes.append(f"{valid(listed.name[:80])} is left out: {error}.")
        return tuple(tools), notes

    async def _call(self, tool: ExtensionTool, arguments: Mapping[str, Any], context: ExtensionCall) -> Result:
        from tools.extensions.mcp.connection import UndeliveredError

        for _ in range(2):
            if not (connection := await self._connected()):
                break
            try:
                parts, is_error = await self._call_with_timeout(connection, tool, arguments, context)
            except UndeliveredError:
                continue
            except TimeoutError:
                connection.stale.set()  # A hung server will not list its tools either, and is then restarted.
                self.call_error = f"{self.name} did not answer a call in {tool.timeout:g} s; outcome unknown."
                return Result(self.call_error, is_error=True)
            except ChildBrokenError as error:
                return self._failure("failed; outcome unknown", with_output(str(error), connection.output))
            self.call_error = None
            mask = self._target.mask if is_error else self._target.mask_credentials
            parts = [mask(part) if isinstance(part, str) else part for part in parts]
            return await build_result(context, parts, is_error=is_error, untrusted=True)
        return self._failure("cannot be reached, so the call was not run", self.error or "")

    async def retry(self) -> None:
        """If it has failed, tries again now instead of after the backoff, and waits briefly for that."""
        if self.status == "failed":
            with suppress(TimeoutError):
                await asyncio.wait_for(self._connected(), RETRY_WAIT_SECONDS)

    async def _connected(self) -> "McpConnection | None":
        """Returns the connection. If it is down, tries to reconnect at once instead of after the backoff."""
        if not self._connection or self._connection.is_lost:
            self._attempt_done.clear()
            self._reconnect_now.set()
            await self._attempt_done.wait()
        return self._connection

    async def _call_with_timeout(
        self, connection: "McpConnection", tool: ExtensionTool, arguments: Mapping[str, Any], context: ExtensionCall
    ) -> tuple[list[str | ReturnedFile], bool]:
        """Calls a tool. Each progress report restarts the timeout, up to `MAX_CALL_SECONDS` in all."""
        clock = asyncio.get_running_loop().time
        latest = clock() + extension.MAX_CALL_SECONDS

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            deadline.reschedule(min(clock() + tool.timeout, latest))
            if message:
                context.progress(valid(self._target.mask(message)[:1000]) + "\n")

        async with asyncio.timeout(tool.timeout) as deadline:
            return await connection.call(tool.name, arguments, on_progress)

    def _failure(self, what: str, why: str) -> Result:
        detail = fence("mcp", shorten(valid(self._target.mask(why)), ERROR_CHARACTERS))
        return Result(f"The MCP server {self.name} {what}.\n{detail}", is_error=True)
