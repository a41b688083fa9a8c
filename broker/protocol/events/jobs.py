"""Defines the events about background jobs."""

import operator
from typing import Literal

from pydantic import Field

from broker.protocol.events.base import EventTraits, StoredEvent
from tools.common.text import Text


class JobStarted(StoredEvent, frozen=True):
    """A command started in the background: the agent's job, or the person's `!command`."""

    type = "job_started"
    traits = EventTraits(copied=("job", "command", "by", "skill"), to_model=False, shown=True, searched=("command",))

    job: Text
    command: Text
    by: Literal["agent", "person"]
    timeout: float | None = None
    skill: Text | None = Field(default=None, description="The `/name` whose shell line it is. The mode binds that.")
    secrets: tuple[Text, ...] = Field(default=(), exclude_if=operator.not_, description="The names that it gets.")


class JobEnded(StoredEvent, frozen=True):
    """A job ended."""

    type = "job_ended"
    traits = EventTraits(
        copied=("job", "outcome", "output", "is_error", "stopped", "unread"),
        to_model=False,
        shown=True,
        searched=("output",),
    )

    job: Text
    outcome: Text = Field(description="A few words, such as `exit 0` or `stopped`.")
    output: Text = Field(description="The start and the end of what it printed.")
    is_error: bool = False
    stopped: bool = False
    unread: Text | None = Field(
        default=None,
        exclude_if=lambda text: text is None,
        description="What the model is told in place of `output`, if it has read a part already.",
    )
