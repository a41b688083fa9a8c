"""Keeps the schedules and their past runs in the database, with a copy of the schedules in memory."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ValidationError

from broker.errors import NotFoundError
from broker.store import Store
from broker.triggers.places import TriggerPlaces
from broker.triggers.schedules.records import RunRecord, Schedule

log = logging.getLogger(__name__)

SCHEDULES = "schedules"
RUNS_OF = "schedule_runs:"
RUNS_KEPT = 100
SKIPS_KEPT = 5


class ScheduleRegistry:
    def __init__(self, store: Store, places: TriggerPlaces) -> None:
        self.places = places
        self.schedules: dict[str, Schedule] = {}
        self.changed = asyncio.Event()
        self._store = store
        self._documents: dict[str, Any] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def open(self) -> None:
        """Loads the schedules, and follows what other machines do to them."""
        await self.load()
        self._store.watch_records(self.load, SCHEDULES)
        unplaced = [id for id, schedule in self.schedules.items() if schedule.work.machine is None]
        for id in unplaced if unplaced and await self.places.adopts_unplaced() else ():
            await self.change(id, lambda now: {} if now.work.machine else _placed(now, self.places.here))

    async def load(self) -> None:
        before = dict(self._documents)
        documents = await self._store.records(SCHEDULES)
        for id in {*before, *documents}:
            is_written_since = self._documents.get(id) is not before.get(id)
            if documents.get(id) != before.get(id) and not is_written_since:
                self._remember(id, documents.get(id))

    async def follow_session(self, schedule: Schedule) -> bool:
        """Gives a schedule that writes to a session to the machine that has that now. Returns whether it has."""
        work = schedule.work
        session = await self._store.session(work.session) if work.session and self.places.here else None
        if session is None or session.machine == work.machine:
            return False
        await self.change(schedule.id, lambda now: _placed(now, session.machine) if now.work == work else {})
        return True

    async def follow_moved_sessions(self) -> None:
        """Calls `follow_session` for the schedules of machines that are away, which cannot do it themselves."""
        for schedule in list(self.schedules.values()):
            if self.places.is_away(schedule.work.machine):
                with suppress(NotFoundError):
                    await self.follow_session(schedule)

    def get(self, id: str) -> Schedule:
        if id not in self.schedules:
            raise NotFoundError("There is no such schedule.")
        return self.schedules[id]

    async def add(self, schedule: Schedule) -> Schedule:
        """Stores a schedule, unless one has its id."""
        async with self._lock(schedule.id):
            await self._swap(None, schedule)
            return self.get(schedule.id)

    async def change(self, id: str, changes: Callable[[Schedule], dict[str, Any]]) -> Schedule:
        """Changes some fields. If the record has been changed elsewhere, it asks again. Raises RequestError."""
        async with self._lock(id):
            if self.places.here:  # Another machine may have changed it a moment ago.
                self._remember(id, await self._store.record(SCHEDULES, id))
            while update := changes(self.get(id)):
                if await self._swap(self._documents[id], self.get(id).model_copy(update=update)):
                    break
            return self.get(id)

    async def remove(self, id: str) -> None:
        async with self._lock(id):
            for key in await self._store.records(RUNS_OF + id):
                await self._store.delete_record(RUNS_OF + id, key)
            await self._store.delete_record(SCHEDULES, id)
            self._remember(id, None)

    async def past_runs(self, id: str) -> list[RunRecord]:
        """Returns the runs that have ended, the newest first."""
        runs = map(RunRecord.model_validate, (await self._store.records(RUNS_OF + id)).values())
        return sorted(runs, key=lambda run: run.claimed_at, reverse=True)

    async def add_past_run(self, id: str, run: RunRecord) -> list[RunRecord]:
        """Stores a run and forgets old ones, skipped ones much sooner. Returns the runs that were not skipped."""
        async with self._lock(id):
            self.get(id)
            await self._store.put_record(RUNS_OF + id, run.key, run.model_dump(mode="json"))
            runs = await self.past_runs(id)
            skips, others = ([it for it in runs if (it.outcome == "skipped") == wanted] for wanted in (True, False))
            for old in (*skips[SKIPS_KEPT:], *others[RUNS_KEPT:]):
                await self._store.delete_record(RUNS_OF + id, old.key)
            return others

    async def holding(self, mask: Callable[[str], str]) -> int:
        """Counts the schedules in which a purge would change a text."""
        count = 0
        for id, schedule in list(self.schedules.items()):
            count += bool(_purged(schedule, mask)) or any(_without(it, mask) != it for it in await self.past_runs(id))
        return count

    async def purge(self, mask: Callable[[str], str]) -> None:
        """Removes a text. A schedule that it was part of pauses, since what is left may mean something else."""
        for id in list(self.schedules):
            for run in await self.past_runs(id):
                if mask(run.problem) != run.problem:
                    await self.add_past_run(id, _without(run, mask))
            if id in self.schedules:
                await self.change(id, lambda schedule: _purged(schedule, mask))

    async def _swap(self, old: Any, schedule: Schedule) -> bool:
        new = json.loads(schedule.model_dump_json())
        is_stored = await self._store.swap_record(SCHEDULES, schedule.id, old, new)
        self._remember(schedule.id, new if is_stored else await self._store.record(SCHEDULES, schedule.id))
        return is_stored

    def _remember(self, id: str, document: Any) -> None:
        self.changed.set()
        try:
            if document is not None:
                self.schedules[id], self._documents[id] = Schedule.model_validate(document), document
                return
        except ValidationError:
            log.warning("The schedule %s cannot be read, and does not run. A newer release may have stored it.", id)
        self.schedules.pop(id, None)
        self._documents.pop(id, None)

    def _lock(self, id: str) -> asyncio.Lock:
        return self._locks.setdefault(id, asyncio.Lock())


def _placed(schedule: Schedule, machine: str | None) -> dict[str, Any]:
    return {"work": schedule.work.model_copy(update={"machine": machine})}


def _purged(schedule: Schedule, mask: Callable[[str], str]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    texts = {name: mask(getattr(schedule.work, name)) for name in ("prompt", "name", "command")}
    if (work := schedule.work.model_copy(update=texts)) != schedule.work:
        changes |= {"work": work, "paused": "purge", "revision": schedule.revision + 1}
    if schedule.last_run and (run := _without(schedule.last_run, mask)) != schedule.last_run:
        changes["last_run"] = run
    return changes


def _without(run: RunRecord, mask: Callable[[str], str]) -> RunRecord:
    return run.model_copy(update={"problem": mask(run.problem)})
