"""Defines the commands that clients send, which are the same over the socket and over HTTP."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from broker.protocol.blocks import ThinkingChoice
from broker.protocol.events import END_OF_LOG, Mode, RuleScope, Sandbox, ScreenName
from tools.common.text import MB, Text, human_size
from tools.planning import MAX_PLAN_CHARACTERS

MAX_TEXT_BYTES = 1 * MB
MAX_ATTACHMENTS = 20
MAX_PATHS = 5000


def _within_limit(text: str) -> str:
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"the text is over {human_size(MAX_TEXT_BYTES)}; attach it as a file instead")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("the text is empty")
    return text


Name = Annotated[Text, Field(min_length=1, max_length=300)]
FilePath = Annotated[Text, Field(min_length=1, max_length=4096)]
Seq = Annotated[int, Field(ge=1, lt=END_OF_LOG)]
Body = Annotated[Text, AfterValidator(_within_limit)]
FilledBody = Annotated[Body, AfterValidator(_not_blank)]


class BaseCommand(BaseModel, frozen=True, defer_build=True):
    id: Name = Field(description="Picked by the client. A repeated id is acknowledged again and does nothing.")


class Send(BaseCommand, frozen=True):
    """Sends a message.

    It starts a turn if none runs. Otherwise `steer` joins the running turn before its next request, and `prompt` and
    `follow_up` wait until it ends.
    """

    type: Literal["prompt", "follow_up", "steer"]
    text: Body
    attachments: tuple[Name, ...] = Field(
        default=(), max_length=MAX_ATTACHMENTS, description="Names of uploaded artifacts."
    )
    unattended: bool = Field(default=False, description="Tells the model that nobody is there to answer its questions.")


class EditMessage(BaseCommand, frozen=True):
    """Changes a waiting message, which is named by the id of the command that sent it."""

    type: Literal["edit_message"]
    message: Name
    text: FilledBody


class HoldMessage(BaseCommand, frozen=True):
    """Keeps a waiting message, and those behind it, from being sent until it is edited, released or withdrawn."""

    type: Literal["hold_message"]
    message: Name


class WithdrawMessage(BaseCommand, frozen=True):
    """Removes a waiting message from the queue."""

    type: Literal["withdraw_message"]
    message: Name


class ReleaseMessage(BaseCommand, frozen=True):
    """Lets a held message be sent. Without `message`, releases all that an abort or an error held back."""

    type: Literal["release_message"]
    message: Name | None = None


class Abort(BaseCommand, frozen=True):
    """Ends the turn and its foreground commands."""

    type: Literal["abort"]


class Pause(BaseCommand, frozen=True):
    """Pauses the turn after its current step."""

    type: Literal["pause"]


class Resume(BaseCommand, frozen=True):
    """Lets a paused turn go on."""

    type: Literal["resume"]


class Retry(BaseCommand, frozen=True):
    """Asks the model again after a turn that failed or was aborted."""

    type: Literal["retry"]


class GiveUp(BaseCommand, frozen=True):
    """Ends a wait for a quota, and fails the turn with the provider's refusal."""

    type: Literal["give_up"]


class AnswerCommand(BaseCommand, frozen=True):
    """Answers a question. The first answer wins."""

    type: Literal["answer"]
    question: Name
    value: FilledBody
    reason: Annotated[Text, Field(max_length=4000)] | None = Field(
        default=None, description="Why the person denies the call, or their comment on a plan."
    )
    text: Annotated[Text, Field(max_length=MAX_PLAN_CHARACTERS)] | None = Field(
        default=None, description="A plan, as the person has edited it."
    )
    remember: RuleScope | None = Field(default=None, description="Also stores a rule that allows such calls.")
    rule: Annotated[Text, Field(max_length=2000)] | None = Field(
        default=None, description="The rule to store, instead of the proposed one."
    )


class ClearTodos(BaseCommand, frozen=True):
    """Empties the checklist."""

    type: Literal["clear_todos"]


class Configure(BaseCommand, frozen=True, extra="forbid"):
    """Changes the session's settings, from its next step on.

    An unknown field is refused, since a misspelt one could silently leave a protection off.
    """

    type: Literal["configure"]
    model: Name | None = None
    thinking: ThinkingChoice | None = None
    mode: Mode | None = None
    sandbox: Sandbox | None = None


class Compact(BaseCommand, frozen=True):
    """Summarises the older conversation."""

    type: Literal["compact"]
    keep: Annotated[Text, Field(max_length=4000)] = Field(default="", description="What the summary should keep.")


class Shell(BaseCommand, frozen=True):
    """Runs the person's own command in the workspace. The model sees it and its output with the next message."""

    type: Literal["shell"]
    command: FilledBody


class StopJob(BaseCommand, frozen=True):
    """Ends a job and all that it started."""

    type: Literal["stop_job"]
    job: Name


class TakeOver(BaseCommand, frozen=True):
    """Gives the person the browser or the desktop. The agent's actions on it wait."""

    type: Literal["take_over"]
    screen: ScreenName


class HandBack(BaseCommand, frozen=True):
    """Gives the browser or the desktop back to the agent."""

    type: Literal["hand_back"]
    screen: ScreenName


class MarkSeen(BaseCommand, frozen=True):
    """Clears the session's unread mark."""

    type: Literal["mark_seen"]


class Rewind(BaseCommand, frozen=True):
    """Goes back to just before a `user_message`, or undoes a `rewound`. With `files`, also undoes the file changes."""

    type: Literal["rewind"]
    seq: Seq
    files: bool = False
    paths: tuple[FilePath, ...] | None = Field(
        default=None, max_length=MAX_PATHS, description="Puts back these files and no others."
    )
    picks: dict[FilePath, bool] = Field(
        default={}, max_length=MAX_PATHS, description="By path, whether to put the file back. Overrides the default."
    )
    resend: bool = Field(default=False, description="Sends that message again afterwards.")
    text: FilledBody | None = Field(default=None, description="Sends it again with this text instead.")
    model: Name | None = Field(default=None, description="The session's model from then on.")


class Revert(BaseCommand, frozen=True):
    """Takes back the session's changes to one file since the turn at `seq`, or undoes the `reverted` there."""

    type: Literal["revert"]
    seq: Seq
    path: FilePath


class UndoMemory(BaseCommand, frozen=True):
    """Takes back the `memory_changed` at `seq`."""

    type: Literal["undo_memory"]
    seq: Seq


Command = Annotated[
    Send
    | EditMessage
    | HoldMessage
    | WithdrawMessage
    | ReleaseMessage
    | Abort
    | Pause
    | Resume
    | Retry
    | GiveUp
    | AnswerCommand
    | ClearTodos
    | Configure
    | Compact
    | Rewind
    | Revert
    | UndoMemory
    | Shell
    | StopJob
    | TakeOver
    | HandBack
    | MarkSeen,
    Field(discriminator="type"),
]
COMMAND: TypeAdapter[Command] = TypeAdapter(Command, config={"defer_build": True})
