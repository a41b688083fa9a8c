"""Lists all that waits for the person, in any session or sub-agent."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from broker.errors import NotFoundError, UnreadableLogError
from broker.log.feed import Feed
from broker.state.session import State
from broker.store import Store

MAX_SESSIONS = 200


@dataclass(frozen=True)
class WaitingSession:
    state: State
    """It has at least one open question."""
    titles_above: tuple[str, ...]
    """The titles of the sessions above it, the top one first."""


@dataclass(frozen=True)
class Inbox:
    feed: Feed
    store: Store
    load_state: Callable[[str], Awaitable[State]]

    @property
    def count(self) -> int:
        return self.feed.open_questions

    @property
    def asking(self) -> list[str]:
        """Returns the ids of the sessions and sub-agents that have open questions."""
        return list(self.feed.questions)

    async def waiting(self, *, below: str | None = None) -> list[WaitingSession]:
        """Returns the sessions with open questions, the longest waiting first. `below` keeps only its sub-agents."""
        found = []
        for id in self.asking:
            with suppress(NotFoundError, UnreadableLogError):
                state = await self.load_state(id)
                ancestors = state.profile.ancestors if state.profile else ()
                if state.turn and state.turn.questions and (below is None or below in ancestors):
                    above = [await self.store.session(each) for each in reversed(ancestors)]
                    found.append(WaitingSession(state, tuple(session.title for session in above if session)))
            if len(found) == MAX_SESSIONS:
                break
        return found
