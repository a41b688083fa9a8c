"""Defines the events about waiting messages."""

import operator

from pydantic import Field

from broker.protocol.events.base import STATE_ONLY, Delivery, Sender, StoredEvent
from broker.protocol.events.triggers import RunBudget
from tools.base.result import Artifact
from tools.common.text import Text
from tools.skills.active import ActiveSkill


class MessageQueued(StoredEvent, frozen=True):
    """A message was queued, and waits to enter the conversation."""

    type = "message_queued"
    traits = STATE_ONLY

    message: Text
    text: Text
    delivery: Delivery
    attachments: tuple[Artifact, ...] = ()
    skill: ActiveSkill | None = Field(default=None, description="The skill that its `/name` runs.")
    unattended: bool = Field(default=False, exclude_if=operator.not_, description="Whether nobody is there to answer.")
    sender: Sender = Field(default="person", exclude_if=lambda sender: sender == "person")
    budget: RunBudget | None = Field(default=None, exclude_if=operator.not_, description="That of the run it begins.")


class MessageEdited(StoredEvent, frozen=True):
    """A waiting message has a new text."""

    type = "message_edited"
    traits = STATE_ONLY

    message: Text
    text: Text
    skill: ActiveSkill | None = Field(default=None, description="The skill that its `/name` runs.")


class MessageHeld(StoredEvent, frozen=True):
    """A waiting message, and those behind it, stay out of the conversation until it is edited or released."""

    type = "message_held"
    traits = STATE_ONLY

    message: Text


class MessageWithdrawn(StoredEvent, frozen=True):
    """A waiting message was removed from the queue."""

    type = "message_withdrawn"
    traits = STATE_ONLY

    message: Text


class MessageReleased(StoredEvent, frozen=True):
    """A held message may now be sent. A null `message` means all that an abort or an error held back."""

    type = "message_released"
    traits = STATE_ONLY

    message: Text | None = None
