"""Defines the events about hooks."""

from pydantic import BaseModel, Field

from broker.protocol.events.base import STATE_ONLY, EventTraits, StoredEvent
from tools.common.text import JsonObject, Text


class HookRun(BaseModel, frozen=True):
    """One run of one hook."""

    process: Text = Field(description="The id under which its command is started, which can happen only once.")
    hook: Text = Field(description="A digest of the hook's definition.")
    label: Text
    background: bool = False


class HooksStarted(StoredEvent, frozen=True):
    """The hooks for one occasion, such as a call, are about to run."""

    type = "hooks_started"
    traits = STATE_ONLY

    occasion: Text
    runs: tuple[HookRun, ...]


class HooksEnded(StoredEvent, frozen=True):
    """The hooks for one occasion have ended, and this is what they decided."""

    type = "hooks_ended"
    traits = STATE_ONLY

    occasion: Text
    refusal: Text | None = Field(default=None, description="Why the call, message or summary must not go ahead.")
    doubt: Text | None = Field(default=None, description="Why the person has to approve the call.")
    arguments: JsonObject | None = Field(default=None, description="What the call gets in place of its own arguments.")
    resumes: bool = Field(default=False, description="Whether the agent is sent back to work.")
    halt: Text | None = Field(default=None, description="Why the turn ends here.")


class HookFeedback(StoredEvent, frozen=True):
    """A hook tells the model something."""

    type = "hook_feedback"
    traits = EventTraits(copied=("label", "text"), to_model=True, shown=True, searched=())

    label: Text
    text: Text

    @property
    def model_text(self) -> str:
        return f"{self.label}:\n{self.text}"


class HookReported(StoredEvent, frozen=True):
    """A hook failed, or has a message for the person."""

    type = "hook_reported"
    traits = EventTraits(copied=("label", "text", "is_error"), to_model=False, shown=True, searched=())

    label: Text
    text: Text
    is_error: bool = False


class MessageBlocked(StoredEvent, frozen=True):
    """A hook blocked a message. It stays in the log, and is left out of every request."""

    type = "message_blocked"
    traits = EventTraits(copied=("sent_in", "reason"), to_model=True, shown=True, searched=())

    sent_in: int = Field(description="The seq of the user_message.")
    reason: Text

    @property
    def model_text(self) -> str:
        return "A hook kept a message of the person's from you."
