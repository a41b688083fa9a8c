"""Defines the events about changes to the memory. The memory outlasts a session, so no fork or rewind affects it."""

from pydantic import Field

from broker.protocol.events.base import EventTraits, StoredEvent
from tools.common.text import Text, shorten
from tools.memory.notes import Scope


class MemoryChanged(StoredEvent, frozen=True):
    """The agent changed the person's or the project's memory."""

    type = "memory_changed"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    call: Text
    scope: Scope
    before: Text = Field(description="The lines that were replaced; empty for a new note.")
    after: Text = Field(description="The lines in their place; empty for a note that was removed.")


class MemoryUndone(StoredEvent, frozen=True):
    """The person took back a change to the memory."""

    type = "memory_undone"
    traits = EventTraits(copied=(), to_model=True, shown=True, searched=())

    change: int = Field(description="The seq of the memory_changed.")
    scope: Scope
    note: Text

    @property
    def model_text(self) -> str:
        return f"The person undid your change to this note in memory. Leave it so.\n{shorten(self.note, 300)}"
