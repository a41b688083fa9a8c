"""The base class of what outlives a call and is shared by all sessions, such as the browser."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tools.base.screen import Screen
from tools.base.tool import Tool


class Records(Protocol):
    """Stores small JSON documents in the database, by kind and key."""

    async def records(self, kind: str) -> dict[str, Any]: ...

    async def record(self, kind: str, key: str) -> Any: ...

    async def swap_record(self, kind: str, key: str, old: Any, new: Any) -> bool: ...

    async def put_record(self, kind: str, key: str, value: Any) -> None: ...

    async def update_record(self, kind: str, key: str, change: Callable[[Any], Any]) -> Any: ...

    async def delete_record(self, kind: str, key: str) -> None: ...

    def watch_records(self, load: Callable[[], Awaitable[object]], *kinds: str) -> None: ...


@dataclass(frozen=True)
class SandboxMounts:
    """What a session's programs need to reach a service: variables, and paths that a sandbox leaves open."""

    environment: Mapping[str, str] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    """Folders in which the programs may create their own sockets."""


class ToolService:
    """Provides tools and, optionally, a screen. Each method does nothing unless a subclass overrides it."""

    tools: tuple[Tool, ...] = ()

    async def open(self) -> None:
        """Starts the service. The server's start waits for this, so slow work belongs in a task."""

    async def close(self) -> None:
        """Stops the service. Its calls have been cancelled by then."""

    def screen(self, session: str) -> Screen | None:
        """Returns the session's screen, if the service has one."""
        return None

    async def mounts(self, session: str) -> SandboxMounts:
        """Returns what the session's programs need to reach this service, without starting it."""
        return SandboxMounts()

    def describe_refs(self, session: str, arguments: Mapping[str, Any]) -> list[str]:
        """Returns what the refs in a call's arguments stand for, for the person who is asked to approve it."""
        return []

    def on_calls_done(self, session: str, *, is_taken_over: bool = False) -> None:
        """Runs when all calls of one answer have their results. `is_taken_over`: the person has the screen."""

    def on_turn_ended(self, session: str, *, is_taken_over: bool = False) -> None:
        """Runs when a session's turn has ended."""

    async def close_session(self, session: str) -> None:
        """Ends and removes all that a session has here, as when the session is deleted."""
