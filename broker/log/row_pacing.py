"""Limits the sidebar rows that one tab gets, which would otherwise grow with the work of all sessions."""

import asyncio
import time
from collections.abc import Callable
from itertools import islice

from broker.log.feed import FeedItem
from broker.protocol import events as e

SECONDS = 1
ROWS = 5
"""How many rows go out in that time. The others wait, and each session's latest replaces its earlier ones."""
MAX_WAITING = 10
REFETCH_SECONDS = 3
FETCH_GAP_SECONDS = 0.2


class FetchTimes:
    """Spreads out the moments at which a server's tabs fetch the list, so that many tabs cost no more than a few."""

    def __init__(self) -> None:
        self._next = 0.0

    def book(self) -> float:
        """Takes the next free moment, and returns the seconds until then."""
        now = time.monotonic()
        at = max(now, self._next)
        self._next = at + FETCH_GAP_SECONDS
        return at - now


class RowPacer:
    """If more rows wait than it could send soon, it has the tab fetch the list instead. Its own row never waits."""

    def __init__(self, session: str | None, send: Callable[[FeedItem], None], fetch_times: FetchTimes) -> None:
        self._session = session
        self._send = send
        self._fetch_times = fetch_times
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
                if not self._is_outdated:
                    self._waiting |= {it.id: it for it in item.sessions if it.id != self._session}
                    self._is_outdated = len(self._waiting) > self._room + MAX_WAITING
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
                self._room = 0
                self._set_timer(self._fetch_times.book(), self._send_outdated)
        elif due := tuple(map(self._waiting.pop, list(islice(self._waiting, self._room)))):
            self._send(e.SessionsChanged(sessions=due))
            self._room -= len(due)
            if self._timer is None:
                self._set_timer(SECONDS, self._renew)

    def _send_outdated(self) -> None:
        self._send(e.ListOutdated())
        self._is_outdated = False
        self._set_timer(REFETCH_SECONDS, self._renew)

    def _set_timer(self, seconds: float, then: Callable[[], None]) -> None:
        self.close()
        self._timer = asyncio.get_running_loop().call_later(seconds, then)

    def _renew(self) -> None:
        self._room, self._timer = ROWS, None
        self._send_due()
