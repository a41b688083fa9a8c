"""Makes every session's checkpoints off the event loop: those of one session in order, and a few sessions at a time."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from broker import events as e
from broker.checkpoints.shelf import Shelf
from broker.state import State

log = logging.getLogger(__name__)

T = TypeVar("T")

SESSIONS_AT_ONCE = 4
HEAD_START_SECONDS = 0.02
"""How long the checkpoint before a message leaves the processor to the request to the model."""


class Checkpoints:
    """A checkpoint that cannot be made leaves a note, and never holds up or fails a turn."""

    def __init__(self, home: Path, *, is_on: bool = True) -> None:
        self._home = home
        self._is_on = is_on
        self._threads = ThreadPoolExecutor(SESSIONS_AT_ONCE, "checkpoints")
        self._latest: dict[str, asyncio.Task[Any]] = {}
        self._hurry: dict[str, asyncio.Event] = {}

    def shelf(self, state: State) -> Shelf:
        return Shelf(self._home, state.id, state.workspace, is_on=self._is_on)

    async def run(self, state: State, work: Callable[[Shelf], T]) -> T:
        """Work that has been asked for is done, even if its caller is cancelled."""
        return await asyncio.shield(self._queue(state, work))

    def notice(self, state: State, entry: e.Entry) -> None:
        """Starts the checkpoint before a message, to run beside the request to the model."""
        if isinstance(entry.event, e.UserMessage):
            may_write = state.mode != "read_only"
            self._note(state, lambda shelf: shelf.begin(entry.seq, may_write=may_write), HEAD_START_SECONDS)

    async def before_write(self, state: State) -> None:
        if turn := state.turn:

            def prepare(shelf: Shelf) -> None:
                shelf.begin(turn.begun_in, may_write=True)
                shelf.note_write(turn.begun_in)

            await asyncio.shield(self._note(state, prepare))

    async def after_turn(self, state: State) -> None:
        """A turn that has written nothing waits for nothing."""
        if turn := state.turn:
            span = await asyncio.to_thread(self.shelf(state).span, turn.begun_in)
            if span and span.is_open:
                await asyncio.shield(self._note(state, lambda shelf: shelf.end(turn.begun_in)))

    async def settle(self, session: str) -> None:
        while latest := self._latest.get(session):
            await asyncio.wait([latest])

    async def close(self) -> None:
        await asyncio.gather(*map(self.settle, list(self._latest)))
        self._threads.shutdown(wait=False)

    def _note(self, state: State, work: Callable[[Shelf], None], delay: float = 0) -> asyncio.Task[None]:
        def attempt(shelf: Shelf) -> None:
            try:
                work(shelf)
            except OSError as error:
                log.warning("A checkpoint of session %s could not be recorded: %s", state.id, error)

        return self._queue(state, attempt, delay)

    def _queue(self, state: State, work: Callable[[Shelf], T], delay: float = 0) -> asyncio.Task[T]:
        """The delay ends early once other work waits behind this."""
        earlier = self._latest.get(state.id)
        if earlier:
            self._hurry[state.id].set()
        hurry = self._hurry[state.id] = asyncio.Event()

        async def in_turn() -> T:
            try:
                if earlier:
                    await asyncio.wait([earlier])
                if delay:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(hurry.wait(), delay)
                return await asyncio.get_running_loop().run_in_executor(self._threads, work, self.shelf(state))
            finally:
                if self._latest[state.id] is task:
                    del self._latest[state.id], self._hurry[state.id]

        task = self._latest[state.id] = asyncio.create_task(in_turn())
        return task
