"""Limits the sidebar rows that one tab gets, which would otherwise grow with the work of all machines."""

import asyncio
from collections.abc import Callable
from itertools import islice

from broker.log.feed import FeedItem
from broker.protocol import events as e

SECONDS = 1
ROWS = 5
"""How many rows go out in that time. The others wait, and each session's latest replaces its earlier ones."""
MAX_WAITING = 15
REFETCH_SECONDS = 3


class RowPacer:
    """If more rows wait than it could send soon, it has the tab fetch the list instead. Its own row never waits."""

    def __init__(self, session: str | None, send: Callable[[FeedItem], None]) -> None:
        self._session = session
        self._send = send
        self._waiting: dict[str, e.Session] = {}
        self._is_outdated = False
        self._room = ROWS
        self._timer: asyncio.TimerHandle | None = None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def takes(self, item: FeedItem) -> bool:
        """Says whether an item is news of the list, which it then sends in its own time."""
        match item:
            case e.SessionsChanged():
                if own := tuple(it for it in item.sessions if it.id == self._session):
                    self._send(e.SessionsChanged(sessions=own))
                self._waiting |= {it.id: it for it in item.sessions if it.id != self._session}
                self._is_outdated |= len(self._waiting) > self._room + MAX_WAITING
            case e.ListOutdated():
                self._is_outdated = True
            case e.SessionDeleted():
                self._waiting.pop(item.id, None)
                return False
            case _:
                return False
        self._send_due()
        return True

    def _send_due(self) -> None:
        if self._is_outdated:
            self._waiting.clear()
            if self._room:
                self._send(e.ListOutdated())
                self._is_outdated, self._room = False, 0
                self.close()
                self._timer = asyncio.get_running_loop().call_later(REFETCH_SECONDS, self._renew)
        elif due := tuple(map(self._waiting.pop, list(islice(self._waiting, self._room)))):
            self._send(e.SessionsChanged(sessions=due))
            self._room -= len(due)
            self._timer = self._timer or asyncio.get_running_loop().call_later(SECONDS, self._renew)

    def _renew(self) -> None:
        self._room, self._timer = ROWS, None
        self._send_due()
