"""Defines what all events have in common."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from broker.protocol.blocks import Usage
from tools.common.text import Text

Status = Literal["idle", "working", "waiting"]
Mode = Literal["full", "edits", "ask", "plan", "read_only"]
Sandbox = Literal["off", "workspace", "offline"]
"""In both, each value allows less than the one before it."""
RuleScope = Literal["session", "workspace"]
Delivery = Literal["steer", "follow_up"]
Sender = Literal["person", "parent", "schedule", "webhook"]
EndReason = Literal["done", "aborted", "error"]

END_OF_LOG = 2**31 - 1
"""Every seq is below it, so to read after it is to read only what happens from now on."""


class Event(BaseModel, frozen=True, defer_build=True):
    """Something that happened in a session. Its fields are the `data` of a frame."""

    type: ClassVar[str]
    """Names the event in logs and frames. It never changes, whatever the class is called."""


@dataclass(frozen=True, kw_only=True)
class EventTraits:
    """How the rest of Moorage treats one kind of stored event."""

    copied: tuple[str, ...]
    """The fields that a fork or an import takes along. With none, the event stays behind."""
    to_model: bool
    """Whether the model gets the event's `model_text`, as a notice unless it is a message or a result."""
    shown: bool
    """Whether it has a row in the conversation: the macro named after its type in `conversation/events.html`."""
    searched: tuple[str, ...]
    """The attributes that search indexes. The index holds offsets into their text, so add only to the end."""


STATE_ONLY = EventTraits(copied=(), to_model=False, shown=False, searched=())
"""For an event that does nothing but change the session's state."""


class StoredEvent(Event, frozen=True):
    """An event of a session's log."""

    traits: ClassVar[EventTraits]

    @property
    def model_text(self) -> str:
        """Returns the text that the model gets. An event with the trait `to_model` defines it."""
        raise NotImplementedError


class TransientEvent(Event, frozen=True):
    """An event that clients are sent and that is not stored, such as a piece of a streaming answer."""

    @cached_property
    def frame(self) -> str:
        return f'{{"type":"{self.type}","data":{self.model_dump_json()}}}'


@dataclass(frozen=True)
class LogEntry:
    """A stored event with its seq and its time."""

    seq: int
    at: datetime
    event: StoredEvent

    @cached_property
    def data(self) -> str:
        return self.event.model_dump_json()

    @property
    def frame(self) -> str:
        at = self.at.isoformat(timespec="milliseconds")
        return f'{{"type":"{self.event.type}","seq":{self.seq},"at":"{at}","data":{self.data}}}'


def log_time(at: datetime | None = None) -> datetime:
    """Returns a time, by default the present, in whole milliseconds, as a log stores it."""
    at = at or datetime.now(UTC)
    return at.replace(microsecond=at.microsecond // 1000 * 1000)


class Charge(BaseModel, frozen=True):
    """The tokens and the cost of one request to a model."""

    model: Text
    usage: Usage = Usage()
    cost: float | None = Field(default=None, description="In dollars; null when the price is unknown.")
    estimated: bool = Field(default=False, description="Whether the provider left some of the tokens unreported.")
    on_plan: bool = Field(default=False, description="Whether a ChatGPT plan paid for it. Its cost is then 0.")


class Spending(BaseModel, frozen=True):
    """A sum of charges."""

    usage: Usage = Usage()
    cost: float = Field(default=0, description="Dollars, for the requests whose price is known.")
    unpriced: int = Field(default=0, description="How many requests have an unknown price.")
    estimated: int = Field(default=0, description="How many requests have estimated tokens.")
    on_plan: int = Field(default=0, description="How many requests a ChatGPT plan paid for.")
    requests: int = 0

    def plus(self, charge: Charge) -> "Spending":
        is_unpriced = charge.cost is None and charge.usage.total > 0
        return self + Spending(
            usage=charge.usage,
            cost=charge.cost or 0,
            unpriced=is_unpriced,
            estimated=charge.estimated,
            on_plan=charge.on_plan,
            requests=1,
        )

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(**{name: value + getattr(other, name) for name, value in self})

    def __sub__(self, other: "Spending") -> "Spending":
        return Spending(**{name: value - getattr(other, name) for name, value in self})
