"""Holds the tools that exist right now: the built-in ones, and those of the extensions in the home."""

import asyncio
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from tools.base.tool import Tool
from tools.common.background import BackgroundTasks
from tools.common.json_file import JsonFile, Stamp, stamp_of
from tools.common.secret_values import SecretResolver
from tools.common.text import valid
from tools.extensions.extension import EnvironmentFactory, Extension, Kind
from tools.extensions.mcp import config
from tools.extensions.mcp.config import InactiveEntry, McpEntry
from tools.extensions.mcp.credentials import McpCredentials, ServerId
from tools.extensions.mcp.server import McpServer
from tools.extensions.mcp.target import McpTarget
from tools.extensions.python.file import PythonFile
from tools.extensions.report import ExtensionReport
from tools.extensions.tool_names import NamedTools, assign_names
from tools.extensions.tool_set import ToolSet

MAX_FILES = 50
FIRST_SCAN_DELAY_SECONDS = 0.5
TURN_WAIT_SECONDS = 5
CALL_WAIT_SECONDS = 35

Key = tuple[Kind, str]
Version = tuple[Stamp, ...] | McpEntry | InactiveEntry
"""What an extension was started from. When it changes, the extension is started again."""


class ToolRegistry(ToolSet):
    def __init__(
        self, builtin: Iterable[Tool], home: Path, environment: EnvironmentFactory, credentials: McpCredentials
    ) -> None:
        super().__init__()
        self.folder = home / "extensions"
        self.mcp_json = JsonFile[dict[str, McpEntry | InactiveEntry]](home / "mcp.json", config.parse, {})
        self._environment = environment
        self._credentials = credentials
        self._resolver = SecretResolver(home)
        self._builtin = {tool.name: tool for tool in builtin}
        self._tools = self._builtin
        self._named: dict[Extension, NamedTools] = {}
        self._versions: dict[Key, Version] = {}
        self._extensions: dict[Key, Extension] = {}
        self._folder_problem: str | None = None
        self._scanning = asyncio.Lock()
        self._first_scan: asyncio.Task[None] | None = None
        self._stopping = BackgroundTasks()

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tools)

    def __len__(self) -> int:
        return len(self._tools)

    def start(self) -> None:
        """Schedules the first scan. It is delayed, so that loading the MCP SDK does not slow the server's start."""

        async def scan_later() -> None:
            await asyncio.sleep(FIRST_SCAN_DELAY_SECONDS)
            await self.scan()

        self._first_scan = asyncio.create_task(scan_later())

    async def close(self) -> None:
        """Stops all extensions. Cancel their calls first, or this waits for them."""
        if self._first_scan:
            self._first_scan.cancel()
        await asyncio.gather(*(each.stop() for each in self._extensions.values()), self._stopping.done())
        await self._resolver.close()

    async def refresh(self) -> None:
        await self.scan()
        await self._wait_for_starts(TURN_WAIT_SECONDS, lambda: False)

    async def wait_for(self, names: Collection[str]) -> None:
        def all_exist() -> bool:
            return all(map(self.find, names))

        if not all_exist():
            await self.scan()
            await self._wait_for_starts(CALL_WAIT_SECONDS, all_exist)

    async def scan(self) -> None:
        """Starts, restarts and ends extensions to match the disk, and waits for none of them."""
        if not (self._versions or self._folder_problem or self.mcp_json.changed() or stamp_of(self.folder)):
            return
        async with self._scanning:
            versions = await asyncio.to_thread(self._read_disk)
            if list(versions.items()) != list(self._versions.items()):
                kept = {key: each for key, each in self._extensions.items() if versions.get(key) == self._versions[key]}
                self._versions = versions
                self._reconcile(kept)

    async def restart(self, kind: Kind, name: str) -> bool:
        """Restarts an extension. Returns False if there is none of that name."""
        before = self._extensions.get((kind, name))
        await self.scan()
        if before and before is self._extensions.get((kind, name)):
            self._reconcile({key: each for key, each in self._extensions.items() if each is not before})
            if kind == "mcp":  # Its tools stay available meanwhile, as they do whenever it is down.
                self._extensions[kind, name].tools = before.tools
                self._name_tools()
        return (kind, name) in self._versions

    @property
    def problems(self) -> list[str]:
        """Returns the problems of the folder and of mcp.json as a whole."""
        return [problem for problem in (self._folder_problem, self.mcp_json.problem) if problem]

    def reports(self) -> list[ExtensionReport]:
        reports = []
        for (kind, name), version in self._versions.items():
            if isinstance(version, InactiveEntry):
                reports.append(
                    ExtensionReport(kind, name, "", "failed" if version.problem else "disabled", version.problem)
                )
            else:
                each = self._extensions[kind, name]
                reports.append(ExtensionReport.of(each, self._named[each]))
        return reports

    def target(self, name: str, entry: McpEntry) -> McpTarget:
        return McpTarget(ServerId(name), entry, self.folder.parent, self._resolver, self._credentials)

    def _read_disk(self) -> dict[Key, Version]:
        self.mcp_json.read()
        names, self._folder_problem = [], None
        try:
            names = sorted(name for name in os.listdir(self.folder) if name.endswith(".py") and name == valid(name))
        except FileNotFoundError:
            pass
        except OSError as error:
            self._folder_problem = f"{self.folder} cannot be read: {error.strerror}"
        helpers = [stamp_of(self.folder / name) for name in names if name.startswith("_")]
        files = [name for name in names if not name.startswith(("_", "."))]
        if len(files) > MAX_FILES:
            self._folder_problem = f"{self.folder} has more than {MAX_FILES} extensions; the others are not loaded"
        versions: dict[Key, Version] = {
            ("python", name): (stamp_of(self.folder / name), *helpers) for name in files[:MAX_FILES]
        }
        return versions | {("mcp", name): entry for name, entry in self.mcp_json.content.items()}

    def _reconcile(self, kept: dict[Key, Extension]) -> None:
        """Stops the extensions that are not in `kept`, and starts those that are missing."""
        before, self._extensions = self._extensions, {}
        stopping = {key: self._stopping.start(each.stop()) for key, each in before.items() if key not in kept}
        for key, version in self._versions.items():
            if key in kept:
                self._extensions[key] = kept[key]
            elif not isinstance(version, InactiveEntry):
                self._extensions[key] = self._make(key[1], version)
                self._extensions[key].start(stopping.get(key))
        self._name_tools()

    def _make(self, name: str, version: Version) -> Extension:
        if isinstance(version, McpEntry):
            return McpServer(name, version, self.target(name, version), self._environment, self._name_tools)
        return PythonFile(self.folder / name, self._environment, self._name_tools)

    def _name_tools(self) -> None:
        self._tools, self._named = assign_names(self._builtin, self._extensions.values())

    async def _wait_for_starts(self, seconds: float, is_done: Callable[[], bool]) -> None:
        for extension in list(self._extensions.values()):
            if not (extension.first_start_done.is_set() or is_done()):
                await extension.wait_until_started(seconds)
