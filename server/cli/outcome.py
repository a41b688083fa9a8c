"""Defines how a run can end, and listens for what ends it early."""

import asyncio
import signal
import time
from enum import Enum


class Outcome(Enum):
    """The word for `--result`, and the exit status."""

    DONE = "done", 0
    ERROR = "error", 1
    CLIENT_ERROR = "client_error", 2
    ABORTED = "aborted", 3
    WAITING = "waiting", 4
    BLOCKED = "blocked", 4
    DECLINED = "declined", 5
    TIMEOUT = "timeout", 124
    SIGHUP = "aborted", 129
    SIGINT = "aborted", 130
    SIGTERM = "aborted", 143

    def __init__(self, word: str, status: int) -> None:
        self.word = word
        self.status = status


class Interruption:
    """A signal or the timeout. The first asks the turn to stop, and Ctrl-C after that asks not to wait for it."""

    def __init__(self, deadline: float | None) -> None:
        self.outcome: Outcome | None = None
        self.has_come = asyncio.Event()
        self.is_repeated = asyncio.Event()
        if deadline is not None:
            asyncio.get_running_loop().call_later(deadline - time.monotonic(), self._take, Outcome.TIMEOUT)

    def listen_for(self, *signals: signal.Signals) -> None:
        for number in signals:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup it stays ignored.
                asyncio.get_running_loop().add_signal_handler(number, self._take, Outcome[number.name])

    def _take(self, outcome: Outcome) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.has_come.set()
        elif outcome is Outcome.SIGINT:  # A supervisor may send SIGTERM to the process and again to its group.
            self.is_repeated.set()
