"""Adds, edits, pauses and removes schedules."""

import asyncio
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from broker.alerts import Alert, Alerts
from broker.errors import ConflictError, RequestError, require_fewer
from broker.services import Services
from broker.sessions.creation import NEEDS_SCRATCH_WORKSPACE, existing_folder
from broker.state.folder import new_id
from broker.state.session import State
from broker.triggers.runs import RunLimits, RunSettings
from broker.triggers.schedules import timing
from broker.triggers.schedules.records import NewSchedule, RunRecord, Schedule, ScheduleWork
from broker.triggers.schedules.registry import ScheduleRegistry
from broker.triggers.schedules.timing import Timing

MAX_SCHEDULES = 2000
FINISHED_KEPT = timedelta(days=30)
RESTORED = "schedules-restored"
PAST_ALLOWED = timedelta(minutes=1)
PLACE = {*RunSettings.model_fields, "session"} - {"budget"}


class ScheduleEditor:
    """Checks and stores changes to schedules. Its methods raise RequestError."""

    def __init__(self, registry: ScheduleRegistry, services: Services, alerts: Alerts, default_workspace: Path) -> None:
        self._alerts = alerts
        self._registry = registry
        self._services = services
        self._default_workspace = default_workspace
        self._check_on = registry.places.checker("schedule.check", self._checked_here)

    async def add(self, new: NewSchedule) -> Schedule:
        work, when = await self.checked(new)
        require_future(when)
        return await self.store(new_id(12), work, when)

    async def store(
        self, id: str, work: ScheduleWork, when: Timing, made_by: str | None = None, limits: RunLimits | None = None
    ) -> Schedule:
        now = timing.now()
        for old in list(self._registry.schedules.values()):
            if not (old.next_at or old.open_run) and now - old.counted_from > FINISHED_KEPT:
                await self.remove(old.id)
        count = len(self._registry.schedules)
        require_fewer("too_many_schedules", count, MAX_SCHEDULES, "schedules", "Delete one first.")
        times: dict[str, Any] = {"created_at": now, "counted_from": now, "next_at": when.first(now)}
        return await self._registry.add(
            Schedule(id=id, work=work, timing=when, made_by=made_by, limits=limits, **times)
        )

    async def checked(self, new: NewSchedule, old: ScheduleWork | None = None) -> tuple[ScheduleWork, Timing]:
        """Checks a schedule and fills in the defaults, so that what the person agreed to is what runs."""
        if not new.prompt.strip():
            raise RequestError("bad_schedule", "The prompt is empty.")
        when = await asyncio.to_thread(Timing.parse, new.cron, new.at, new.timezone)
        mask = self._services.secrets.masker.mask
        texts = {name: mask(getattr(new, name).strip()) for name in ("prompt", "name", "command")}
        place = await (self._in_session(new.session) if new.session else self._in_new_sessions(new, old))
        return ScheduleWork(**texts, **place, budget=new.budget, archive_if_quiet=new.archive_if_quiet), when

    async def edit(self, id: str, changes: dict[str, Any], revision: int | None = None) -> Schedule:
        """Changes some fields of a `NewSchedule`. A time that has come stays due unless the timing changes."""
        old = self._registry.get(id)
        typed = {"cron": old.timing.cron, "at": old.timing.at and old.timing.at.isoformat()}
        given = {} if changes.keys() & typed.keys() else typed
        kept = dict(old.work) | {"machine": old.work.machine if self._registry.places.here else None}
        work, when = await self.checked(parsed(kept | given | {"timezone": old.timing.timezone} | changes), old.work)
        if when.at != old.timing.at:
            require_future(when)

        def apply(schedule: Schedule) -> dict[str, Any]:
            if schedule.revision != (revision or old.revision):
                raise ConflictError("changed_elsewhere", "This schedule was changed elsewhere after you opened it.")
            places, before = self._registry.places, schedule.work.machine
            if schedule.open_run and places.here and work.machine != before and not places.is_away(before):
                raise ConflictError("run_open", f"It can leave {before} once its run there has ended.")
            update = {"work": work, "timing": when, "revision": schedule.revision + 1}
            if (when.cron, when.at) != (schedule.timing.cron, schedule.timing.at) or (
                when.cron and when.timezone != schedule.timing.timezone
            ):
                update["next_at"] = when.first(max(timing.now(), schedule.counted_from))
            if schedule.limits:  # The person may give more than the agent had.
                chosen = {name: it for name in ("mode", "sandbox") if (it := getattr(work, name))}
                update["limits"] = schedule.limits.model_copy(update=chosen)
            return update

        await self._alerts.remove(old.alert_key)
        return await self._registry.change(id, apply)

    async def pause(self, id: str) -> Schedule:
        return await self._registry.change(id, lambda schedule: {} if schedule.paused else {"paused": "person"})

    async def resume(self, id: str) -> Schedule:
        """Lets a schedule go on. Repeats that fell into the pause are not made up for; a single time is."""

        def apply(schedule: Schedule) -> dict[str, Any]:
            next_at = schedule.next_at and schedule.timing.first(max(timing.now(), schedule.counted_from))
            return {"paused": None, "failures": 0, "next_at": next_at} if schedule.paused else {}

        await self._alerts.remove(self._registry.get(id).alert_key)
        await self._alerts.remove(RESTORED)
        return await self._registry.change(id, apply)

    async def run_now(self, id: str) -> Schedule:
        def apply(schedule: Schedule) -> dict[str, Any]:
            if schedule.open_run:
                raise ConflictError("run_open", "Its last run has not ended yet.")
            now, target = timing.now(), schedule.work.session
            return {"open_run": RunRecord(key=new_id(12), due=now, claimed_at=now, is_manual=True, target=target)}

        return await self._registry.change(id, apply)

    async def remove(self, id: str) -> None:
        """Deletes a schedule. The sessions of its runs stay, and one that works goes on."""
        await self._alerts.remove(self._registry.get(id).alert_key)
        await self._registry.remove(id)

    async def hold_all(self) -> None:
        """Pauses the schedules of a restored home. The home that it was copied from may still be running them."""
        await asyncio.gather(
            *(self._registry.change(id, lambda it: it.held("restore")) for id in list(self._registry.schedules))
        )
        if any(each.paused == "restore" for each in self._registry.schedules.values()):
            text = "This home was restored from a backup. Its schedules wait until you resume them."
            await self._alerts.add(RESTORED, Alert(title="Schedules are held", text=text, path="/schedules"))

    async def preview(self, new: NewSchedule) -> str:
        """Says when a schedule would run, or what is wrong with its timing."""
        try:
            when = await asyncio.to_thread(Timing.parse, new.cron, new.at, new.timezone)
        except RequestError as error:
            return error.message if new.cron or new.at else ""
        return f"{when.words}. {when.next_in_words}"

    async def uses_plan(self, work: ScheduleWork) -> bool:
        """Says whether a ChatGPT plan would pay for a run, also as a fallback."""
        catalogue = self._services.catalogue
        session = await self._services.store.session(work.session) if work.session else None
        refs = [session.model if session else work.model, *catalogue.saved.preferences.fallbacks]
        return any([(model := await catalogue.usable(ref)) and model.on_plan for ref in refs])

    async def _in_session(self, id: str) -> dict[str, Any]:
        if (session := await self._services.store.session(id)) is None:
            raise RequestError("bad_schedule", "There is no such session.")
        return {"session": id, "machine": self._registry.places.here and session.machine}

    async def _in_new_sessions(self, new: NewSchedule, old: ScheduleWork | None) -> dict[str, Any]:
        given = new.model_dump(include=PLACE)
        if old and not self._registry.places.is_own(old.machine) and given == old.model_dump(include=PLACE):
            return given  # So it can be edited while its machine is away.
        machine = await self._registry.places.chosen(new.machine)
        return await self._check_on(machine, given) | {"machine": machine}

    async def _checked_here(self, fields: dict[str, Any]) -> dict[str, Any]:
        new = RunSettings(**fields)
        services, defaults = self._services, self._services.permissions.defaults
        model = await services.catalogue.find(new.model)
        if model.scratch_only:
            raise RequestError("unknown_model", NEEDS_SCRATCH_WORKSPACE)
        await services.worktrees.ensure(new.workspace or ".")
        workspace = await asyncio.to_thread(existing_folder, self._default_workspace, new.workspace or ".")
        mode, sandbox = new.mode or defaults.mode, new.sandbox or defaults.sandbox
        await services.confinement.require(State("new", workspace=workspace, mode=mode, sandbox=sandbox))
        if new.worktree:
            await services.worktrees.require_possible(workspace)
        chosen = {"workspace": workspace, "model": model.ref, "mode": mode, "sandbox": sandbox}
        return chosen | {"thinking": new.thinking, "worktree": new.worktree}


def parsed(fields: dict[str, Any]) -> NewSchedule:
    try:
        return NewSchedule(**fields)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        raise RequestError("invalid", faults) from None


def require_future(when: Timing) -> None:
    if when.at and when.at < timing.now() - PAST_ALLOWED:
        raise RequestError("bad_schedule", f"That time has passed. It is {when.show(timing.now())} in {when.timezone}.")
