"""Waits for the next due time, and keeps one task for each schedule that is due or has an open run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from broker.errors import NotFoundError, StoreUnavailableError
from broker.triggers.schedules import timing
from broker.triggers.schedules.records import RunRecord, Schedule
from broker.triggers.schedules.registry import ScheduleRegistry
from tools.common.background import ignore_failure

log = logging.getLogger(__name__)

LOOK_AT_CLOCK_SECONDS = 15
"""A timer stands still while the computer sleeps, and takes no notice when the clock is set."""
WRONG_CLOCK = timedelta(days=1)
"""If the clock goes back by more, it was wrong before, and the schedule counts from the new time."""
RETRY_SECONDS = 2
FOLLOWING = "following sessions"


class Scheduler:
    def __init__(self, registry: ScheduleRegistry, carry_out: Callable[[Schedule, RunRecord], Awaitable[None]]) -> None:
        self._registry = registry
        self._carry_out = carry_out
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._is_running = False

    async def run(self) -> None:
        """Runs until it is cancelled."""
        self._is_running = True
        try:
            while True:
                self._registry.changed.clear()
                now, waiting_for = timing.now(), []
                for id, schedule in self._registry.schedules.items():
                    if id in self._tasks or not self._is_own(schedule):
                        continue
                    if schedule.open_run or _is_due(schedule, now) or _is_ahead(schedule, now):
                        self._tasks[id] = asyncio.create_task(self._serve(id), name=f"schedule {id}")
                    elif due := schedule.due_at:
                        waiting_for.append(due)
                await self._wait(now, min(waiting_for, default=None))
        finally:
            self._is_running = False
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def on_heartbeat(self) -> None:
        """Looks for schedules whose session has been moved off a machine that is away."""
        if self._is_running and FOLLOWING not in self._tasks:
            self._tasks[FOLLOWING] = task = asyncio.create_task(self._registry.follow_moved_sessions())
            task.add_done_callback(lambda _: self._tasks.pop(FOLLOWING))
            ignore_failure(task)

    def _is_own(self, schedule: Schedule) -> bool:
        return self._registry.places.is_own(schedule.work.machine)

    async def _wait(self, since: datetime, until: datetime | None) -> None:
        """Returns when the time has come, the clock has gone back, or a schedule has changed."""
        if until is None:
            await self._registry.changed.wait()
            return
        while since <= (now := timing.now()) < until:
            since = now
            with suppress(TimeoutError):
                async with asyncio.timeout(min((until - now).total_seconds(), LOOK_AT_CLOCK_SECONDS)):
                    await self._registry.changed.wait()
                    return
        await asyncio.sleep(0)

    async def _serve(self, id: str) -> None:
        """Takes a schedule one run further. After a failure, `run` finds that there is still work, and starts anew."""
        try:
            schedule = await self._registry.change(id, lambda now: _claim(now) if self._is_own(now) else {})
            if schedule.open_run and self._is_own(schedule) and not await self._registry.follow_session(schedule):
                await self._carry_out(schedule, schedule.open_run)
        except Exception as error:
            if not isinstance(error, NotFoundError | StoreUnavailableError):
                log.exception("The schedule %s met an unexpected error", id)
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._tasks[id]
            self._registry.changed.set()


def _is_due(schedule: Schedule, now: datetime) -> bool:
    return (due := schedule.due_at) is not None and due <= now


def _is_ahead(schedule: Schedule, now: datetime) -> bool:
    return schedule.timing.cron is not None and schedule.counted_from - now > WRONG_CLOCK


def _claim(schedule: Schedule) -> dict[str, Any]:
    """Turns all the times that have come into one run, unless a run is still open."""
    now = timing.now()
    if _is_ahead(schedule, now):
        return {"next_at": schedule.timing.first(now), "counted_from": now}
    if schedule.open_run or not (schedule.next_at and _is_due(schedule, now)):
        return {}
    due, missed = schedule.timing.latest(schedule.next_at, now)
    run = RunRecord(key=due.isoformat(), due=due, claimed_at=now, missed=missed, target=schedule.work.session)
    return {"open_run": run, "next_at": next(schedule.timing.after(now), None), "counted_from": now}
