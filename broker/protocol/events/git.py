"""Defines the events about what the person did with git."""

from typing import Literal

from pydantic import Field

from broker.protocol.events.base import EventTraits, StoredEvent
from tools.common.text import Text


class GitAction(StoredEvent, frozen=True):
    """The person committed, merged, pushed or opened a pull request. A sub-agent's merge is in its parent's log too."""

    type = "git_action"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=("subject",))

    action: Literal["commit", "merge", "push", "pull_request"]
    branch: Text | None = Field(description="Null for a commit on a detached head.")
    commit: Text = Field(description="The commit that was made or pushed, or that the target of a merge now has.")
    subject: Text = Field(default="", description="The first line of a commit's message, or a pull request's title.")
    target: Text | None = Field(default=None, description="The branch merged into, or the remote pushed to.")
    url: Text | None = Field(default=None, description="The pull request's address.")
    child: Text | None = Field(default=None, description="In a parent's log, the sub-agent whose branch was merged.")


class GitReported(StoredEvent, frozen=True):
    """The model is told of the person's git actions. That waits for its next request, so its past stays as it was."""

    type = "git_reported"
    traits = EventTraits(copied=("text",), to_model=True, shown=False, searched=())

    text: Text

    @property
    def model_text(self) -> str:
        return self.text
