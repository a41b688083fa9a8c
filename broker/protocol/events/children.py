"""Defines the events about sub-agents. A sub-agent is a child session, and its parent's log follows it."""

from typing import Literal

from pydantic import BaseModel, Field

from broker.protocol.events.base import STATE_ONLY, EndReason, EventTraits, Mode, Sandbox, Spending, StoredEvent
from tools.common.text import JsonObject, Text

# In the parent's log


class ChildStarted(StoredEvent, frozen=True):
    """A `task` call gave work to a child."""

    type = "child_started"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    child: Text
    call: Text
    prompt: Text
    description: Text
    agent: Text = Field(description="The child's kind.")
    background: bool = False
    branch: Text | None = Field(default=None, description="The branch of the child's own worktree.")
    machine: Text | None = Field(default=None, description="The child's machine, if it is not the parent's.")
    workspace: Text | None = Field(default=None, description="The child's folder, if the call chose it or the machine.")

    @property
    def is_elsewhere(self) -> bool:
        """Says whether the child's files are no part of the parent's project."""
        return self.workspace is not None


class ChildUpdated(StoredEvent, frozen=True):
    """A child has got further, or has begun or ceased to wait."""

    type = "child_updated"
    traits = STATE_ONLY

    child: Text
    status: Literal["starting", "working", "asking", "paused", "idle"]
    step: Text = Field(default="", description="Its latest call, or its question.")
    spending: Spending = Field(description="All that it and its own children have spent.")
    overspending_allowed: tuple[Text, ...] = Field(
        default=(), description="The `spending` questions that the person has allowed there. They hold for the tree."
    )
    is_away: bool = Field(default=False, description="Whether its work waits for its machine.")


class ChildEnded(StoredEvent, frozen=True):
    """A child has finished its work. The model gets `report` as its call's result, or else in a `child_reported`."""

    type = "child_ended"
    traits = STATE_ONLY

    child: Text
    reason: EndReason
    report: Text
    ended_in: int = Field(description="The seq of the `turn_ended` in the child's log.")
    wakes: bool = Field(default=True, description="Whether the report starts a turn if none is running.")


class ChildReported(StoredEvent, frozen=True):
    """The model gets the report of a child that no call was waiting for."""

    type = "child_reported"
    traits = EventTraits(copied=("child", "description", "report"), to_model=True, shown=True, searched=("report",))

    child: Text
    description: Text
    report: Text

    @property
    def model_text(self) -> str:
        return self.report


# In the child's log


class AgentHooks(BaseModel, frozen=True):
    """The `hooks` of a kind's file."""

    path: Text
    is_personal: bool = Field(description="Whether the file is the person's own. A repository's hooks need trust.")
    hooks: JsonObject


class AgentProfile(BaseModel, frozen=True):
    """What a child is told and may use: its kind as it was at the start, within its parent's limits."""

    kind: Text
    prompt: Text = ""
    allowed: tuple[tuple[Text, ...], ...] = Field(default=(), description="A call must match a pattern of each list.")
    denied: tuple[Text, ...] = Field(default=(), description="A call may match none of these patterns.")
    hooks: tuple[AgentHooks, ...] = ()
    is_read_only: bool = False
    has_worktree: bool = False
    max_requests: int | None = Field(default=None, description="How often it may ask its model in one turn.")
    ancestors: tuple[Text, ...] = Field(description="Its parent first.")


class ProfileSet(StoredEvent, frozen=True):
    """The session is a sub-agent of this kind."""

    type = "profile_set"
    traits = STATE_ONLY

    profile: AgentProfile


class RightsLimited(StoredEvent, frozen=True):
    """From here on, the session's mode and sandbox can allow no more than these."""

    type = "rights_limited"
    traits = STATE_ONLY

    mode: Mode
    sandbox: Sandbox
    chosen_mode: Mode | None = Field(default=None, description="A lower one that the person has chosen there.")
    chosen_sandbox: Sandbox | None = None
