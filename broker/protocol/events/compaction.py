"""Defines the events about summarising the conversation."""

from datetime import datetime

from pydantic import BaseModel, Field

from broker.protocol.events.base import STATE_ONLY, EventTraits, StoredEvent
from tools.common.text import Text
from tools.skills.active import ActiveSkill


class CompactionRequested(StoredEvent, frozen=True):
    """The person asked for a summary."""

    type = "compaction_requested"
    traits = STATE_ONLY

    keep: Text = Field(default="", description="What the person wants the summary to keep.")


class SummaryGap(BaseModel, frozen=True):
    """The messages and steps that were too many to be summarised."""

    events: int
    since: datetime
    until: datetime

    @property
    def text(self) -> str:
        return (
            f"Left out of this summary, as there was too much to read: {self.events:,} messages and steps between "
            f"{self.since:%Y-%m-%d %H:%M} and {self.until:%Y-%m-%d %H:%M} UTC. Search still finds them."
        )


class Compacted(StoredEvent, frozen=True):
    """From here on, the model gets the summary in place of the events before `kept_from`."""

    type = "compacted"
    traits = EventTraits(
        copied=("summary", "kept_from", "tokens_before", "tokens_after", "task", "files", "skills", "agenda", "gap"),
        to_model=True,
        shown=True,
        searched=("summary",),
    )

    summary: Text
    kept_from: int
    tokens_before: int
    tokens_after: int
    task: Text = Field(default="", description="The person's last summarised message, which the model gets verbatim.")
    files: tuple[Text, ...] = Field(default=(), description="The paths that summarised calls touched.")
    skills: tuple[ActiveSkill, ...] = Field(default=(), description="The active skills, which the model gets verbatim.")
    agenda: Text = Field(default="", description="The plan and the checklist, which the model gets verbatim.")
    gap: SummaryGap | None = Field(default=None, description="What this summary and those before it leave out.")

    @property
    def text(self) -> str:
        """The summary, with a note on what it leaves out."""
        return f"{self.summary}\n\n{self.gap.text}" if self.gap else self.summary

    @property
    def model_text(self) -> str:
        return self.text


class CompactionFailed(StoredEvent, frozen=True):
    """A summary that the person asked for was not made. The history is as it was."""

    type = "compaction_failed"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    message: Text
