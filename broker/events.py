"""Every event of the protocol. Stored events make up a session's log; passing ones are only told."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_snake

from broker.blocks import Block, Stop, TextBlock, ThinkingLevel, ToolCall, ToolSchema, Usage
from tools.result import Artifact
from tools.text import JsonObject, Text

Status = Literal["idle", "working", "waiting"]
Mode = Literal["full", "ask", "read_only"]
Sandbox = Literal["off", "workspace", "offline"]
Delivery = Literal["steer", "follow_up"]
EndReason = Literal["done", "aborted", "error"]


class Event(BaseModel, frozen=True, defer_build=True):
    """The fields are a frame's `data`; the class name, in snake case, is its `type`."""

    type: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.type = to_snake(cls.__name__)


class Stored(Event, frozen=True):
    pass


class Passing(Event, frozen=True):
    @cached_property
    def frame(self) -> str:
        return f'{{"type":"{self.type}","data":{self.model_dump_json()}}}'


@dataclass(frozen=True)
class Entry:
    """A stored event in its place in the log."""

    seq: int
    at: datetime
    event: Stored

    @cached_property
    def data(self) -> str:
        return self.event.model_dump_json()

    @property
    def frame(self) -> str:
        at = self.at.isoformat(timespec="milliseconds")
        return f'{{"type":"{self.event.type}","seq":{self.seq},"at":"{at}","data":{self.data}}}'


class Charge(BaseModel, frozen=True):
    """What one request to a model used."""

    model: Text
    usage: Usage = Usage()
    cost: float | None = Field(default=None, description="In dollars; null when the price is unknown.")


# The session


class SessionCreated(Stored, frozen=True):
    """Always the first event."""

    workspace: Text
    model: Text | None = None
    thinking: ThinkingLevel | None = None
    mode: Mode = "full"
    sandbox: Sandbox = "off"


class Configured(Stored, frozen=True):
    """Settings changed; null leaves one as it was."""

    model: Text | None = None
    thinking: ThinkingLevel | None = None
    mode: Mode | None = None
    sandbox: Sandbox | None = None


class Titled(Stored, frozen=True):
    """The session got a title. The model's never replaces the person's."""

    title: Text
    by: Literal["person", "model"]


class Filed(Stored, frozen=True):
    """The session was pinned, archived or put back; null leaves a mark as it was."""

    pinned: bool | None = None
    archived: bool | None = None


class Seen(Stored, frozen=True):
    """The person has looked at the end of the last turn."""


class PrefixSet(Stored, frozen=True):
    """The system prompt and the tool schemas that requests start with from here on."""

    system: Text
    tools: tuple[ToolSchema, ...]
    instruction_files: tuple[Text, ...] = ()


class Consulted(Stored, Charge, frozen=True):
    """Moorage made a request of its own, such as for a title or a summary."""

    purpose: Text


# Waiting messages


class MessageQueued(Stored, frozen=True):
    """A message waits for its place in the conversation."""

    message: Text
    text: Text
    delivery: Delivery
    attachments: tuple[Artifact, ...] = ()


class MessageEdited(Stored, frozen=True):
    """A waiting message has a new text."""

    message: Text
    text: Text


class MessageWithdrawn(Stored, frozen=True):
    """A waiting message was taken back."""

    message: Text


class MessageReleased(Stored, frozen=True):
    """A message that an abort or an error held back may go on; null means all of them."""

    message: Text | None = None


# A turn


class TurnStarted(Stored, frozen=True):
    """The agent begins to work."""


class UserMessage(Stored, frozen=True):
    """A message of the person's enters the conversation."""

    text: Text
    message: Text | None = Field(default=None, description="The id of the command that sent it.")
    attachments: tuple[Artifact, ...] = ()


class Notice(Stored, frozen=True):
    """Moorage tells the model something: that a job ended, or that it is repeating itself."""

    text: Text
    job: Text | None = None


class AssistantMessage(Stored, Charge, frozen=True):
    """An answer of the model's, whole or as far as it got."""

    blocks: tuple[Block, ...]
    stop: Stop
    model_name: Text = ""

    @property
    def whole(self) -> bool:
        """Whether the provider ended it, rather than a fault, a restart or the person."""
        return self.stop not in ("interrupted", "aborted", "error")

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.blocks if isinstance(block, ToolCall))

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.blocks if isinstance(block, TextBlock))


class ToolStarted(Stored, frozen=True):
    """A call is about to take effect."""

    call: Text
    asked_in: int = Field(description="The seq of the assistant_message that holds the call.")


class ToolResult(Stored, frozen=True):
    """A call's one result. A refused call has no `tool_started` before it."""

    call: Text
    asked_in: int = Field(description="The seq of the assistant_message that holds the call.")
    text: Text
    is_error: bool = False
    details: JsonObject = Field(default={}, description="For the page; the model doesn't get it.")
    pictures: tuple[Artifact, ...] = ()


class Question(Stored, frozen=True):
    """The turn waits for the person. `ask` takes any text as its answer; the others take `allow` or `deny`."""

    question: Text
    kind: Literal["ask", "approval", "spending"]
    text: Text
    choices: tuple[Text, ...] = ()
    call: Text | None = None


class Answered(Stored, frozen=True):
    """The first answer to a question."""

    question: Text
    value: Text


class Paused(Stored, frozen=True):
    """The turn holds after its current step."""


class Resumed(Stored, frozen=True):
    """A paused turn goes on."""


class AbortRequested(Stored, frozen=True):
    """The person stopped the work. Messages that wait are held back."""


class Suspended(Stored, frozen=True):
    """The server stopped in good order during a turn."""


class Recovered(Stored, frozen=True):
    """A new server took up an unfinished turn."""

    suspect: bool = Field(description="Whether the last server died during a step that will now be repeated.")


class TurnEnded(Stored, frozen=True):
    """The agent has stopped working."""

    reason: EndReason
    message: Text | None = None


# Compaction


class CompactionRequested(Stored, frozen=True):
    """The person asked for a summary."""


class Compacted(Stored, frozen=True):
    """From here on, the model gets the summary in place of the events before `kept_from`."""

    summary: Text
    kept_from: int
    tokens_before: int
    tokens_after: int
    task: Text = Field(default="", description="The person's last summarised message, which the model gets verbatim.")
    files: tuple[Text, ...] = Field(default=(), description="The paths that summarised calls touched.")


class CompactionFailed(Stored, frozen=True):
    """A summary that the person asked for was not made. The history is as it was."""

    message: Text


# Background jobs


class JobStarted(Stored, frozen=True):
    """A command runs beside the conversation: the agent's background job, or the person's `!command`."""

    job: Text
    command: Text
    by: Literal["agent", "person"]
    timeout: float | None = None


class JobEnded(Stored, frozen=True):
    """A job is over."""

    job: Text
    outcome: Text = Field(description="A few words, such as `exit 0` or `stopped`.")
    output: Text = Field(description="The start and the end of what it printed.")
    is_error: bool = False
    stopped: bool = False


# Passing events


class Spending(BaseModel, frozen=True):
    """A sum of charges."""

    usage: Usage = Usage()
    cost: float = Field(default=0, description="Dollars, for the requests whose price is known.")
    unpriced: int = Field(default=0, description="How many requests have an unknown price.")

    def plus(self, charge: Charge) -> "Spending":
        unpriced = charge.cost is None and charge.usage.total > 0
        return Spending(
            usage=self.usage + charge.usage, cost=self.cost + (charge.cost or 0), unpriced=self.unpriced + unpriced
        )


class Session(BaseModel, frozen=True):
    """A session at a glance."""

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
    created_at: datetime
    active_at: datetime
    spending: Spending


class Synced(Passing, frozen=True):
    """The client has caught up."""

    seq: int
    status: Status


class Delta(Passing, frozen=True):
    """More of the answer that is being written. The next `assistant_message` replaces all deltas."""

    kind: Literal["text", "thinking"]
    text: Text


class ToolOutput(Passing, frozen=True):
    """The newest output of a running call or job."""

    call: str
    text: Text


class Activity(Passing, frozen=True):
    """What holds the turn up; a null `kind` means that nothing does any more."""

    kind: Literal["retrying", "compacting", "storage"] | None
    reason: Text = ""
    until: datetime | None = None


class SessionChanged(Passing, frozen=True):
    """A session is new, or its line in the list has changed."""

    session: Session


class SessionDeleted(Passing, frozen=True):
    """A session is gone."""

    id: str


class Heartbeat(Passing, frozen=True):
    """The server is still there."""


class Ack(Passing, frozen=True):
    """A command is committed."""

    id: str


class Error(Passing, frozen=True):
    """A command was refused; `id` is null if it could not be read."""

    id: Text | None
    code: str
    message: Text


STORED: dict[str, type[Stored]] = {kind.type: kind for kind in Stored.__subclasses__()}
PASSING: dict[str, type[Passing]] = {kind.type: kind for kind in Passing.__subclasses__()}
