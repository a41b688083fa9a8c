"""Lists all that waits for the person, in any session or sub-agent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from broker.errors import NotFoundError, UnreadableLogError
from broker.log.feed import Feed
from broker.protocol.commands import COMMAND, AnswerCommand
from broker.state.session import State
from broker.store import Store

MAX_SESSIONS = 200


@dataclass(frozen=True)
class WaitingSession:
    state: State
    """It has at least one open question."""
    titles_above: tuple[str, ...]
    """The titles of the sessions above it, the top one first."""
    has_answer_waiting: bool = False
    """Whether the person has answered, and the answer waits for the session's machine."""


@dataclass(frozen=True)
class Inbox:
    feed: Feed
    store: Store
    load_state: Callable[[str], Awaitable[State]]
    is_in_cluster: bool = False

    @property
    def count(self) -> int:
        """Counts the open questions on this machine."""
        return sum(map(len, self.feed.questions.values()))

    async def count_everywhere(self) -> int:
        return self.count + sum(count for count, _ in (await self._asking_elsewhere()).values())

    @property
    def asking(self) -> list[str]:
        """Returns the ids of this machine's sessions and sub-agents that have open questions."""
        return list(self.feed.questions)

    async def waiting(self, *, below: str | None = None) -> list[WaitingSession]:
        """Returns the sessions with open questions, the longest waiting first. `below` keeps only its sub-agents."""
        found, elsewhere = [], await self._asking_elsewhere()
        for id in dict.fromkeys([*self.asking, *elsewhere]):
            with suppress(NotFoundError, UnreadableLogError):
                state = await self.load_state(id)
                ancestors = state.profile.ancestors if state.profile else ()
                if state.turn and state.turn.questions and (below is None or below in ancestors):
                    above = [await self.store.session(each) for each in reversed(ancestors)]
                    titles = tuple(session.title for session in above if session)
                    found.append(WaitingSession(state, titles, id in elsewhere and await self._has_answer_waiting(id)))
            if len(found) == MAX_SESSIONS:
                break
        return sorted(found, key=lambda it: it.state.active_at) if elsewhere else found

    async def _has_answer_waiting(self, id: str) -> bool:
        commands = map(COMMAND.validate_json, await self.store.elsewhere.waiting(id))
        return await asyncio.to_thread(any, (isinstance(it, AnswerCommand) for it in commands))

    async def _asking_elsewhere(self) -> dict[str, tuple[int, int]]:
        return await self.store.elsewhere.asking(MAX_SESSIONS) if self.is_in_cluster else {}
