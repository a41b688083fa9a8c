"""What the `memory` tool uses of its session."""

from typing import Protocol

from tools.base.context import Call
from tools.base.result import Result
from tools.memory.notes import Scope


class AgentMemory(Protocol):
    """The memory of the person and of the session's project. Each method raises ToolError."""

    async def add(self, call: str, scope: Scope, text: str) -> Result: ...

    async def replace(self, call: str, scope: Scope | None, old: str, text: str | None) -> Result:
        """Replaces `old`, or with no text removes its note. With no scope, it looks in both."""

    async def search(self, query: str) -> Result:
        """Looks through past sessions, and through what a summary has replaced in this one."""


class MemoryContext(Call, Protocol):
    memory: AgentMemory
