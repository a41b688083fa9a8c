"""Defines the events about a session whose machine cannot be reached."""

from pydantic import BaseModel, Field

from broker.protocol.events.base import EventTraits, StoredEvent, TransientEvent
from tools.common.text import Text


class Moved(StoredEvent, frozen=True):
    """The session's machine was gone, and the person went on with it in a folder on another."""

    type = "moved"
    traits = EventTraits(copied=(), to_model=True, shown=True, searched=())

    machine: Text
    workspace: Text
    old_machine: Text
    old_workspace: Text

    @property
    def model_text(self) -> str:
        return (
            f"The machine {self.old_machine}, where you worked in {self.old_workspace}, is gone. You now work on "
            f"{self.machine}, in {self.workspace}. No files, saved outputs, attachments, processes or tabs came along, "
            "and the outcome of what was running is unknown. Look at what is here before you rely on earlier work."
        )


class WaitingMessage(BaseModel, frozen=True):
    id: Text
    preview: Text = Field(description="The start of its text.")


class Away(TransientEvent, frozen=True):
    """The session's machine cannot be reached, so its events come from the log. It is sent again when it changes."""

    type = "away"

    machine: str
    is_online: bool = Field(description="Whether it still reaches the database, and so goes on working.")
    messages: tuple[WaitingMessage, ...] = Field(description="Messages and answers that wait, in order.")
    is_stopping: bool = Field(description="Whether an `abort` waits for it.")
    others: tuple[str, ...] = Field(description="The machines on which the session can go on now.")
