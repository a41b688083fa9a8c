"""Events about going back."""

from pydantic import Field

from broker.events.base import Stored
from tools.text import Text


class Rewound(Stored, frozen=True):
    """The conversation is again as it was just before event `to`. Settings and spending stay as they are."""

    to: int = Field(description="The seq of a user_message, or of the earlier rewound that this one undoes.")
    undoes: bool = Field(default=False, description="Whether `to` is a rewound.")
    abandoned: tuple[tuple[int, int], ...] = Field(
        description="All that is off the live branch from here on: the first and the last seq of each stretch."
    )
    prefix_at: int = Field(default=0, description="The seq of the branch's latest prefix_set, or 0.")
    context_from: int = Field(default=0, description="The `kept_from` of the branch's latest compacted, or 0.")
    context_tokens: int = 0
    title: Text | None = Field(default=None, description="The branch's own, or empty; null leaves the title as it is.")
