"""Defines the events by which a session's set-up reaches the model during a turn."""

from pydantic import BaseModel, Field

from broker.protocol.events.base import EventTraits, StoredEvent
from tools.common.text import Text


class AddedFile(BaseModel, frozen=True):
    path: Text
    text: Text = Field(description="What the model gets, with a heading.")
    digest: Text = Field(description="Identifies the file's content, so that a changed file is given again.")
    is_shortened: bool = False


class InstructionsAdded(StoredEvent, frozen=True):
    """The agent works in a folder with instructions of its own, or on a file that a rule is for."""

    type = "instructions_added"
    traits = EventTraits(copied=("files",), to_model=True, shown=True, searched=())

    files: tuple[AddedFile, ...]

    @property
    def model_text(self) -> str:
        return "\n\n".join(file.text for file in self.files)


class SkillPrepared(StoredEvent, frozen=True):
    """The shell lines of a `/name` have been dealt with, and its `allowed-tools` apply if they are trusted."""

    type = "skill_prepared"
    traits = EventTraits(copied=("name", "not_run", "reason"), to_model=True, shown=True, searched=())

    name: Text
    approved: tuple[Text, ...] = Field(default=(), description="The calls that need no approval until the turn ends.")
    not_run: tuple[Text, ...] = Field(default=(), description="The shell lines that were not run.")
    reason: Text = ""

    @property
    def model_text(self) -> str:
        lines = "".join(f"\n{line}" for line in self.not_run)
        return f"Of /{self.name}, these were not run. {self.reason}{lines}" if lines else f"Now follow /{self.name}."
