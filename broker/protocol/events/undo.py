"""Defines the events about rewinding a conversation and reverting files."""

from pydantic import Field

from broker.protocol.events.base import EventTraits, StoredEvent
from broker.protocol.events.planning import Agenda
from tools.common.text import Text


class Rewound(StoredEvent, frozen=True):
    """The conversation is again as it was just before event `to`. Settings and spending stay as they are."""

    type = "rewound"
    traits = EventTraits(
        copied=("to", "undoes", "abandoned", "context_from", "context_tokens", "title", "agenda"),
        to_model=False,
        shown=True,
        searched=(),
    )

    to: int = Field(description="The seq of a user_message, or of the earlier rewound that this one undoes.")
    undoes: bool = Field(default=False, description="Whether `to` is a rewound.")
    abandoned: tuple[tuple[int, int], ...] = Field(
        description="The first and the last seq of each range that is off the live branch from here on."
    )
    prefix_at: int = Field(default=0, description="The seq of the branch's latest prefix_set, or 0.")
    context_from: int = Field(default=0, description="The `kept_from` of the branch's latest compacted, or 0.")
    context_tokens: int = 0
    title: Text | None = Field(default=None, description="The new title, which may be empty; null leaves it as it is.")
    agenda: Agenda = Field(default=Agenda(), description="The branch's plans and checklist.")
    saved: Text | None = Field(default=None, description="Names the state of the files as this event found them.")
    restores: Text | None = Field(default=None, description="Names the state that they go back to, if they do.")
    paths: tuple[Text, ...] | None = Field(default=None, description="The `paths` of the `rewind` command.")
    picks: dict[Text, bool] = Field(default={}, description="The `picks` of the `rewind` command.")


class Reverted(StoredEvent, frozen=True):
    """The person takes back the session's changes to one file."""

    type = "reverted"
    traits = EventTraits(copied=("path", "removes"), to_model=True, shown=True, searched=())

    path: Text
    undoes: bool = Field(default=False, description="Whether it takes back an earlier reverted.")
    saved: Text
    restores: Text
    to: int = Field(default=0, description="The `seq` of the command.")
    removes: bool = Field(default=False, description="Whether the file is removed, since the session made it.")

    @property
    def model_text(self) -> str:
        if self.removes:
            return f"The person removed the file {self.path!r}."
        return f"The person put the file {self.path!r} back to an earlier version. Read it again before relying on it."


class Restored(StoredEvent, frozen=True):
    """The files of the preceding `rewound` or `reverted` have been put back."""

    type = "restored"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    path: Text | None = Field(default=None, description="The file, if this follows a `reverted`.")
    files: int = Field(default=0, description="How many files were put back or removed.")
    removed: int = Field(default=0, description="How many of those were removed.")
    skipped: int = Field(default=0, description="How many files stayed as they were.")
    skipped_paths: tuple[Text, ...] = Field(default=(), description="The paths of the first skipped files.")
    conflicts: tuple[Text, ...] = Field(
        default=(), description="Those of `skipped_paths` in which somebody else had changed the same lines."
    )
    note: Text | None = Field(default=None, description="Why some of the session's changes are not known.")
    error: Text | None = None
