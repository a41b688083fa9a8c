"""Collects what the broker's parts add to a session's system prompt, and to the list of its set-up."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from broker.protocol.setup import PromptText, SetupItem
from broker.state.session import State


@dataclass(frozen=True)
class SetupSources:
    for_prompt: list[Callable[[State], Awaitable[Iterable[PromptText]]]] = field(default_factory=list)
    """Each is asked before a turn's first request. A text that changes invalidates the provider's cache."""
    for_list: list[Callable[[State], Awaitable[Iterable[SetupItem]]]] = field(default_factory=list)
    """Each is asked only when the person opens the list."""

    async def texts(self, state: State) -> list[PromptText]:
        return [text for source in self.for_prompt for text in await source(state) if text.text]

    async def items(self, state: State) -> list[SetupItem]:
        return [item for source in self.for_list for item in await source(state)]
