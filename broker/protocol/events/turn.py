"""Defines the events of a turn."""

import json
import operator
from typing import Literal

from pydantic import BaseModel, Field

from broker.protocol.blocks import Block, Stop, TextBlock, ToolCall
from broker.protocol.events.base import STATE_ONLY, Charge, EndReason, EventTraits, Mode, Sender, Spending, StoredEvent
from broker.protocol.events.screens import ScreenName
from broker.protocol.events.triggers import RunBudget
from broker.protocol.events.trust import TrustItem
from tools.base.result import Artifact, FileView
from tools.common.text import JsonObject, Text
from tools.skills.active import ActiveSkill


class TurnStarted(StoredEvent, frozen=True):
    """The agent begins to work."""

    type = "turn_started"
    traits = EventTraits(copied=("continues", "only_compacts"), to_model=False, shown=False, searched=())

    continues: bool = Field(default=False, description="No message starts it, so the last turn's skills stay active.")
    only_compacts: bool = Field(
        default=False, description="The turn only makes a summary, and first asks about a spending cap."
    )


class UserMessage(StoredEvent, frozen=True):
    """A message enters the conversation."""

    type = "user_message"
    traits = EventTraits(
        copied=("text", "attachments", "skill", "sender"),
        to_model=True,
        shown=True,
        searched=("text", "attachment_names"),
    )

    text: Text
    message: Text | None = Field(default=None, description="The id of the command that sent it.")
    attachments: tuple[Artifact, ...] = ()
    skill: ActiveSkill | None = Field(default=None, description="The skill that its `/name` runs.")
    unattended: bool = Field(default=False, exclude_if=operator.not_, description="Whether nobody is there to answer.")
    sender: Sender = Field(default="person", exclude_if=lambda sender: sender == "person")
    budget: RunBudget | None = Field(default=None, exclude_if=operator.not_, description="That of the run it begins.")

    @property
    def model_text(self) -> str:
        return self.skill.instructions if self.skill else self.text

    @property
    def instructions(self) -> str:
        """Returns the text without a webhook's payload, which must not pass for the person's words."""
        return self.text.partition("\n\n<untrusted_webhook>")[0] if self.sender == "webhook" else self.text

    @property
    def attachment_names(self) -> list[str]:
        return [attachment.name for attachment in self.attachments]


class Notice(StoredEvent, frozen=True):
    """Moorage tells the model something: that a job ended, or that it is repeating itself."""

    type = "notice"
    traits = EventTraits(copied=("text", "job", "label"), to_model=True, shown=True, searched=())

    text: Text
    job: Text | None = None
    label: Text | None = Field(default=None, description="Its heading, if it came from an imported file.")

    @property
    def model_text(self) -> str:
        return self.text


class AssistantMessage(StoredEvent, Charge, frozen=True):
    """The model answered. `stop` says whether the answer is complete."""

    type = "assistant_message"
    traits = EventTraits(
        copied=("model", "usage", "cost", "estimated", "on_plan", "blocks", "stop", "model_name", "turn_total"),
        to_model=True,
        shown=True,
        searched=("contents",),
    )

    blocks: tuple[Block, ...]
    stop: Stop
    model_name: Text = ""
    turn_total: Spending | None = Field(
        default=None,
        exclude_if=lambda total: total is None,
        description="What the turn has cost so far, on an answer without calls that is not its first request.",
    )

    @property
    def whole(self) -> bool:
        """Returns whether the provider ended the answer, rather than an error, a restart or the person."""
        return self.stop not in ("interrupted", "aborted", "error")

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.blocks if isinstance(block, ToolCall))

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.blocks if isinstance(block, TextBlock))

    @property
    def contents(self) -> list[str | JsonObject]:
        """Returns the text of each block, or for a call its arguments."""
        return [it.malformed or it.arguments if isinstance(it, ToolCall) else it.text for it in self.blocks]

    @property
    def model_text(self) -> str:
        return "".join(it if isinstance(it, str) else json.dumps(it, ensure_ascii=False) for it in self.contents)


class ToolStarted(StoredEvent, frozen=True):
    """A tool call is about to run."""

    type = "tool_started"
    traits = EventTraits(copied=("call", "asked_in"), to_model=False, shown=False, searched=())

    call: Text
    asked_in: int = Field(description="The seq of the assistant_message that holds the call.")


class SkillLoaded(StoredEvent, frozen=True):
    """The model loaded a skill, whose limits on tools apply from here on. The call's result follows."""

    type = "skill_loaded"
    traits = EventTraits(copied=("call", "skill"), to_model=False, shown=False, searched=())

    call: Text
    skill: ActiveSkill


class ToolResult(StoredEvent, frozen=True):
    """A tool call ended. Each call has exactly one result, and a refused call has no `tool_started`."""

    type = "tool_result"
    traits = EventTraits(
        copied=("call", "asked_in", "text", "is_error", "details", "pictures", "view"),
        to_model=True,
        shown=False,
        searched=("text",),
    )

    call: Text
    asked_in: int = Field(description="The seq of the assistant_message that holds the call.")
    text: Text
    is_error: bool = False
    details: JsonObject = Field(default={}, description="For the page; the model doesn't get it.")
    pictures: tuple[Artifact, ...] = ()
    view: FileView | None = Field(
        default=None,
        exclude_if=lambda view: view is None,
        description="The lines of a file that the call read or wrote.",
    )

    @property
    def model_text(self) -> str:
        return self.text


class Approval(BaseModel, frozen=True):
    """The call that an approval is for. The question's `text` is a title, then the command, diff or arguments."""

    tool: Text
    form: Literal["command", "diff", "arguments", "text"]
    path: Text | None = Field(default=None, description="The file that a diff would change.")
    rule: Text | None = Field(default=None, description="A rule that would allow this call from now on.")
    notes: tuple[Text, ...] = Field(default=(), description="Why it is asked, or what its refs stand for.")
    takes_rule: bool = Field(default=True, exclude_if=bool, description="False if no rule could allow the call.")
    secrets: tuple[Text, ...] = Field(
        default=(), exclude_if=operator.not_, description="The secrets that `allow` gives the project's commands."
    )


class SecretRequest(BaseModel, frozen=True):
    """The secret that a question asks for. Its value goes to a route of its own, and never into the log."""

    name: Text
    hosts: tuple[Text, ...] = ()
    is_stored: bool = Field(default=False, description="Whether the value would replace a stored one.")


class Question(StoredEvent, frozen=True):
    """The turn waits for the person. `ask` takes any text as its answer; the others take `allow` or `deny`."""

    type = "question"
    traits = STATE_ONLY

    question: Text
    kind: Literal["ask", "approval", "spending", "takeover", "plan", "secret", "trust"]
    text: Text
    choices: tuple[Text, ...] = ()
    call: Text | None = None
    screen: ScreenName | None = Field(default=None, description="The screen that a `takeover` is about.")
    approval: Approval | None = None
    suspends: bool = Field(
        default=False, exclude_if=operator.not_, description="Whether its call holds no task until it is answered."
    )
    secret: SecretRequest | None = Field(default=None, exclude_if=operator.not_)
    items: tuple[TrustItem, ...] = Field(default=(), exclude_if=operator.not_, description="What `trust` is about.")
    mode: Mode | None = Field(default=None, exclude_if=operator.not_, description="Where approving a `plan` leads.")


class Answered(StoredEvent, frozen=True):
    """A question was answered. An approval that no longer applies gets the value `withdrawn`."""

    type = "answered"
    traits = STATE_ONLY

    question: Text
    value: Text
    reason: Text | None = None


class Paused(StoredEvent, frozen=True):
    """The turn pauses after its current step."""

    type = "paused"
    traits = STATE_ONLY


class Resumed(StoredEvent, frozen=True):
    """A paused turn goes on."""

    type = "resumed"
    traits = STATE_ONLY


class AbortRequested(StoredEvent, frozen=True):
    """The person stopped the work. Messages that wait are held back."""

    type = "abort_requested"
    traits = STATE_ONLY


class Suspended(StoredEvent, frozen=True):
    """The server shut down cleanly during a turn."""

    type = "suspended"
    traits = STATE_ONLY


class Recovered(StoredEvent, frozen=True):
    """The server restarted, and continues an unfinished turn."""

    type = "recovered"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    suspect: bool = Field(description="Whether the last server died during a step that will now be repeated.")


class TurnEnded(StoredEvent, frozen=True):
    """The agent has stopped working."""

    type = "turn_ended"
    traits = EventTraits(copied=("reason", "message"), to_model=False, shown=True, searched=("message",))

    reason: EndReason
    message: Text | None = None
