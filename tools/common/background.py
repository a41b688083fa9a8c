"""Runs tasks that nobody waits for."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)


def ignore_failure(task: asyncio.Future[Any]) -> None:
    """Keeps asyncio from logging the failure of a task that may end with nobody waiting for it."""
    task.add_done_callback(lambda task: task.cancelled() or task.exception())


class BackgroundTasks:
    """Holds tasks until they end, and logs their failures."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.done()

    async def done(self) -> None:
        """Waits until no task is left."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _finish(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.debug(
                "A background task failed, most likely since its page or desktop closed: %s", type(error).__name__
            )
