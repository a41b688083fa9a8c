"""One connection to an MCP server, through the official SDK. Import it only when needed: the SDK takes a second."""

import asyncio
import base64
import json
import logging
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from tools.common.json_file import explain
from tools.extensions.mcp.target import Endpoint, Program
from tools.extensions.mcp.transports import Http, Stdio
from tools.extensions.results import ReturnedFile
from tools.shell.child_process import ChildBrokenError

MAX_PAGES = 100
MAX_LISTED = 2000
HTTP_CHECK_SECONDS = 300
RELIST_PAUSE_SECONDS = 0.1
CLIENT_INFO = types.Implementation(name="moorage", version=version("moorage"))

# The SDK's logs quote addresses and messages, which may hold keys. Every error reaches us as an exception too.
for name in ("mcp", "client"):
    logging.getLogger(name).setLevel(logging.CRITICAL + 1)


class UndeliveredError(ChildBrokenError):
    """The server has certainly not run the call."""


class McpConnection:
    def __init__(self, target: Program | Endpoint) -> None:
        self.is_lost = False
        self.stale = asyncio.Event()
        """Set when the server should be asked for its tools again."""
        self._transport = Stdio(target, self._mark_lost) if isinstance(target, Program) else Http(target)
        self._calls: set[asyncio.Future[None]] = set()

    @property
    def output(self) -> str:
        return self._transport.output

    @property
    def instructions(self) -> str:
        return self._client.instructions or ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Connects for the length of the block. Raises only ChildBrokenError."""
        # Some older servers die of any first request but `initialize`, so the stateless protocol is tried second.
        for mode in ("legacy", "auto"):
            self._client = Client(
                self._transport.open(),
                mode=mode,
                client_info=CLIENT_INFO,
                message_handler=self._on_message,
                validate_tool_results=False,  # The call has taken effect, so any answer is worth showing.
                cache=None,
            )
            is_open = False
            try:
                async with self._client:
                    is_open = True
                    listening = asyncio.create_task(self._listen())
                    try:
                        yield
                    finally:
                        listening.cancel()
                return
            except Exception as errors:
                error = _first_leaf(errors)
                if is_open or mode == "auto" or type(error) is not MCPError:
                    raise ChildBrokenError(self._explain(error)) from None

    async def list_tools(self) -> tuple[list[types.Tool], bool]:
        """Returns the server's tools, and whether the list is complete."""
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES if self._client.server_capabilities.tools else 0):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor) or len(tools) >= MAX_LISTED:
                break
        return list(tools.values())[:MAX_LISTED], not cursor and len(tools) <= MAX_LISTED

    async def wait_until_stale(self) -> None:
        """Waits until the tools should be listed again.

        Nothing reports that an HTTP server has gone away, so that one is also checked at intervals.
        """
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stale.wait(), HTTP_CHECK_SECONDS if isinstance(self._transport, Http) else None)
        await asyncio.sleep(RELIST_PAUSE_SECONDS)
        # A server that is busy with a long call may not answer, and would be taken for dead.
        while self._calls and not self.is_lost:
            await asyncio.wait(self._calls)

    async def call(
        self, tool: str, arguments: Mapping[str, Any], on_progress: ProgressFnT
    ) -> tuple[list[str | ReturnedFile], bool]:
        """Calls a tool. Returns the answer's parts and whether it is an error, or raises ChildBrokenError."""
        self._calls.add(ended := asyncio.get_running_loop().create_future())
        try:
            result = await self._client.call_tool(tool, dict(arguments), progress_callback=on_progress)
            return _parts(result), result.is_error
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self.stale.set()
            if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, httpx2.ConnectError):
                self._mark_lost()
                raise UndeliveredError(self._explain(error)) from None
            raise ChildBrokenError(self._explain(error)) from None
        except MCPError as error:
            if self._transport.problem:
                self.stale.set()
            return [self._explain(error)], True
        except (ValueError, RuntimeError) as error:
            raise ChildBrokenError(self._explain(error)) from None
        finally:
            self._calls.remove(ended)
            ended.set_result(None)

    def _mark_lost(self) -> None:
        self.is_lost = True
        self.stale.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.stale.set()

    async def _listen(self) -> None:
        """Subscribes to tool changes, which the stateless protocol requires. On older ones this fails at once."""
        with suppress(Exception):
            async with self._client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self.stale.set()

    def _explain(self, error: BaseException) -> str:
        match error:
            case ConnectionClosedError(__cause__=httpx2.RequestError() as cause):
                return f"The connection failed: {_os_reason(cause)}."
            case ConnectionClosedError():
                return self._transport.problem or "The connection was closed."
            case MCPError(message="Server returned an error response") if self._transport.problem:
                return self._transport.problem  # The SDK's words add nothing.
            case MCPError():
                return " ".join(filter(None, (self._transport.problem, error.message)))
            case ValidationError():
                return f"Its answer is not valid MCP: {explain(error)}."
            case ChildBrokenError():
                return self._transport.problem or str(error)
            case _:
                return f"{type(error).__name__}: {error}"


def _first_leaf(error: BaseException) -> BaseException:
    return _first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _os_reason(error: BaseException) -> str:
    """Returns the operating system's reason for an error. The HTTP library's message may quote a header."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause := _first_leaf(cause), OSError) and cause.errno:
            return (
                str(cause.strerror) if cause.errno < 0 or isinstance(cause, ssl.SSLError) else os.strerror(cause.errno)
            )
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__


def _parts(result: types.CallToolResult) -> list[str | ReturnedFile]:
    parts = [_part(block) for block in result.content]
    # A server is meant to repeat a structured result as text, and most do.
    if result.structured_content is not None and not any(isinstance(part, str) and part for part in parts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return parts


def _part(block: types.ContentBlock) -> str | ReturnedFile:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, block.mime_type)
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"{resource.uri}:\n{resource.text}"
            return _file(resource.blob, resource.mime_type)


def _file(encoded: str, media_type: str | None) -> str | ReturnedFile:
    try:
        return ReturnedFile(base64.b64decode(encoded.rpartition("base64,")[2] + "=="), media_type)
    except ValueError:
        return "[A file that is not valid base64 is left out.]"
