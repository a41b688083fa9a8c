"""Defines the events that are sent to clients and never stored."""

import operator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from broker.protocol.blocks import ThinkingLevel
from broker.protocol.events.base import EndReason, Mode, Sandbox, Spending, Status, TransientEvent
from broker.protocol.events.triggers import Trigger
from tools.common.text import Text
from tools.planning import Todo, progress


class Session(BaseModel, frozen=True):
    """A summary of a session, as the list of sessions shows it."""

    id: str
    title: str
    workspace: str
    model: str | None
    thinking: ThinkingLevel | None
    mode: Mode
    sandbox: Sandbox
    status: Status
    outcome: EndReason | None = Field(description="How the last turn ended; null before and during a turn.")
    unread: bool
    pinned: bool
    archived: bool
    running_jobs: int
    running_children: int = 0
    created_at: datetime
    active_at: datetime
    spending: Spending
    machine: str = Field(default="", description="The machine that has its workspace.")
    is_away: bool = Field(default=False, exclude_if=operator.not_, description="In lists: whether that is away.")
    parent: str | None = Field(default=None, description="The session that started it, if it is a sub-agent.")
    project: str | None = Field(default=None, description="The folder that `workspace` is a worktree of.")
    branch: str | None = Field(default=None, description="That worktree's branch.")
    trigger: Trigger | None = Field(default=None, description="The schedule or the webhook that it is a run of.")
    todos: tuple[Todo, ...] = Field(default=(), description="The agent's checklist.")

    @property
    def progress(self) -> str | None:
        """Returns how far the checklist is, as in "3 of 7", for as long as something is left to do."""
        return progress(self.todos) if any(todo.status != "done" for todo in self.todos) else None

    @property
    def project_folder(self) -> str:
        return self.project or self.workspace


class Synced(TransientEvent, frozen=True):
    """The client has been sent every stored event up to `seq`."""

    type = "synced"

    seq: int
    status: Status
    questions: int = Field(default=0, exclude_if=operator.not_, description="How many are open, in all sessions.")


class Delta(TransientEvent, frozen=True):
    """More of the answer that is being written. The next `assistant_message` replaces all deltas."""

    type = "delta"

    kind: Literal["text", "thinking"]
    text: Text


class ToolOutput(TransientEvent, frozen=True):
    """The newest output of a running call or job."""

    type = "tool_output"

    call: str
    text: Text


class Activity(TransientEvent, frozen=True):
    """The turn is waiting for something. A null `kind` means that the wait is over."""

    type = "activity"

    kind: Literal["retrying", "compacting", "storage", "checkpoint", "awaiting_model", "hook"] | None
    reason: Text = ""
    until: datetime | None = None


class SessionsChanged(TransientEvent, frozen=True):
    """Sessions were created, or their summaries changed."""

    type = "sessions_changed"

    sessions: tuple[Session, ...]


class ListOutdated(TransientEvent, frozen=True):
    """The list of sessions has to be fetched again: too many have changed at once, or a machine has come or gone."""

    type = "list_outdated"


class SessionDeleted(TransientEvent, frozen=True):
    """A session was deleted."""

    type = "session_deleted"

    id: str


class InboxChanged(TransientEvent, frozen=True):
    """A question was asked or closed, in any session."""

    type = "inbox_changed"

    questions: int = Field(description="How many are open now.")


class SharingChanged(TransientEvent, frozen=True):
    """Says whether the session has a link for guests: after connecting, and whenever that changes."""

    type = "sharing_changed"

    is_shared: bool


class Heartbeat(TransientEvent, frozen=True):
    """The server is still connected."""

    type = "heartbeat"


class Ack(TransientEvent, frozen=True):
    """A command is committed."""

    type = "ack"

    id: str


class Error(TransientEvent, frozen=True):
    """A command was refused; `id` is null if it could not be read."""

    type = "error"

    id: Text | None
    code: str
    message: Text
