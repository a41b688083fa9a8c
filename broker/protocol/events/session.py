"""Defines the events about the session as a whole."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from broker.protocol.blocks import ThinkingChoice, ThinkingLevel, ToolSchema, level_of
from broker.protocol.events.base import STATE_ONLY, Charge, EventTraits, Mode, Sandbox, StoredEvent
from tools.common.text import Text

UNANSWERED = "unanswered"
"""The purpose that is logged for a request which was stopped or cut off before its first word."""


class SessionCreated(StoredEvent, frozen=True):
    """The session was created. This is always its first event."""

    type = "session_created"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    workspace: Text
    model: Text | None = None
    thinking: ThinkingLevel | None = None
    mode: Mode = "full"
    mode_before_plan: Mode | None = Field(default=None, description="The mode that approving a plan leads to.")
    sandbox: Sandbox = "off"
    parent: Text | None = Field(default=None, description="The session that started it, if it is a sub-agent.")
    project: Text | None = Field(default=None, description="The folder that `workspace` is a worktree of.")
    branch: Text | None = Field(default=None, description="That worktree's branch.")
    base: Text | None = Field(default=None, description="The branch that it started from, and is merged into.")


class Configured(StoredEvent, frozen=True):
    """The session's settings changed. A null field stays as it was."""

    type = "configured"
    traits = EventTraits(copied=("model", "thinking"), to_model=False, shown=True, searched=())

    model: Text | None = None
    thinking: ThinkingChoice | None = None
    mode: Mode | None = None
    sandbox: Sandbox | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """Returns the settings that it changes, in the form that a session's state holds them."""
        return self.model_dump(exclude_none=True) | ({"thinking": level_of(self.thinking)} if self.thinking else {})


class Titled(StoredEvent, frozen=True):
    """The session got a title. A title from the model never replaces one from the person."""

    type = "titled"
    traits = EventTraits(copied=("title", "by"), to_model=False, shown=False, searched=())

    title: Text
    by: Literal["person", "model"]


class Filed(StoredEvent, frozen=True):
    """The session was pinned, unpinned, archived or unarchived. A null field stays as it was."""

    type = "filed"
    traits = STATE_ONLY

    pinned: bool | None = None
    archived: bool | None = None


class Seen(StoredEvent, frozen=True):
    """The person has looked at the end of the last turn, or at its question."""

    type = "seen"
    traits = STATE_ONLY


class PromptSection(BaseModel, frozen=True):
    """A part of the system prompt: an instruction file, or the list of skills or of further tools."""

    kind: Literal["instructions", "skills", "tools"]
    name: Text
    size: int = Field(description="In bytes.")
    is_shortened: bool = False


class LeftOutTool(BaseModel, frozen=True):
    """A tool whose schema is not sent: for the window's size, for the MCP schemas' size, or for the count of tools."""

    name: Text
    reason: Literal["window", "mcp", "count"]


class PrefixSet(StoredEvent, frozen=True):
    """From here on, requests start with this system prompt and these tool schemas."""

    type = "prefix_set"
    traits = STATE_ONLY

    system: Text
    tools: tuple[ToolSchema, ...]
    instruction_files: tuple[Text, ...] = ()
    skills: tuple[Text, ...] = ()
    sections: tuple[PromptSection, ...] = ()
    left_out: tuple[LeftOutTool, ...] = ()
    has_project_text: bool = Field(default=False, description="Whether a repository's files give part of `system`.")

    @property
    def size(self) -> int:
        """Returns the size of what is sent, in bytes."""
        return len(self.system.encode()) + sum(tool.size for tool in self.tools)

    @property
    def looked_up(self) -> frozenset[str]:
        """The tools that the model reaches through the lookup. There are none if that had no room either."""
        has_lookup = any(section.kind == "tools" for section in self.sections)
        return frozenset(tool.name for tool in self.left_out if has_lookup)


class Consulted(StoredEvent, Charge, frozen=True):
    """A request to the model added no answer to the conversation: it made a title or a summary, or was stopped."""

    type = "consulted"
    traits = EventTraits(
        copied=("model", "usage", "cost", "estimated", "on_plan", "purpose"), to_model=False, shown=False, searched=()
    )

    purpose: Text
