"""Defines the events about summarising the conversation."""

from pydantic import Field

from broker.protocol.events.base import STATE_ONLY, EventTraits, StoredEvent
from tools.common.text import Text
from tools.skills.active import ActiveSkill


class CompactionRequested(StoredEvent, frozen=True):
    """The person asked for a summary."""

    type = "compaction_requested"
    traits = STATE_ONLY

    keep: Text = Field(default="", description="What the person wants the summary to keep.")


class Compacted(StoredEvent, frozen=True):
    """From here on, the model gets the summary in place of the events before `kept_from`."""

    type = "compacted"
    traits = EventTraits(
        copied=("summary", "kept_from", "tokens_before", "tokens_after", "task", "files", "skills", "agenda"),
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

    @property
    def model_text(self) -> str:
        return self.summary


class CompactionFailed(StoredEvent, frozen=True):
    """A summary that the person asked for was not made. The history is as it was."""

    type = "compaction_failed"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    message: Text
