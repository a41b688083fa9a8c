"""Defines what a log says of runs, which are work that a schedule or a webhook starts."""

from typing import Literal

from pydantic import BaseModel, Field

from broker.protocol.events.base import STATE_ONLY, EventTraits, StoredEvent
from tools.common.text import Text


class Trigger(BaseModel, frozen=True):
    """A schedule or a webhook."""

    kind: Literal["schedule", "webhook"]
    id: Text


class RunBudget(BaseModel, frozen=True, allow_inf_nan=False):
    """The most that one run may spend, with its sub-agents. A run that needs more fails."""

    dollars: float = Field(default=2, ge=0.000001, le=10**6)
    requests: int = Field(default=100, ge=1, le=10**6)


class Triggered(StoredEvent, frozen=True):
    """The session was created for a run."""

    type = "triggered"
    traits = STATE_ONLY

    trigger: Trigger


Grant = Literal["memory", "secrets", "browser", "extensions", "rules"]
"""What an isolated session has only if the person allows it. `memory` includes searching other sessions, `browser` the
desktop, and `extensions` MCP servers."""


class Isolated(StoredEvent, frozen=True):
    """The session works on a stranger's text, so it gets nothing of the person's but what is allowed here."""

    type = "isolated"
    traits = EventTraits(copied=("allows",), to_model=False, shown=False, searched=())

    allows: tuple[Grant, ...] = ()
