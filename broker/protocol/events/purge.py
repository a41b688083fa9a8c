"""Defines the event that marks a purge."""

from broker.protocol.events.base import EventTraits, StoredEvent

MARK = "[purged]"
"""Stands where the text was. It is as long as the shortest text that can be purged."""


class Purged(StoredEvent, frozen=True):
    """A text was removed from earlier events or their files. A client that has kept any fetches them again."""

    type = "purged"
    traits = EventTraits(copied=(), to_model=True, shown=True, searched=())

    @property
    def model_text(self) -> str:
        return (
            f"The person has removed a text from this conversation, and {MARK} stands in its place. Files still hold "
            f"the real text, so never write {MARK} into one. Do not look the text up again."
        )
