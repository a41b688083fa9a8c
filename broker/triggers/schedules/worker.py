"""Takes a schedule's open run from its command to its result. Each step can be repeated after a crash."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from broker.alerts import Alert, Alerts
from broker.errors import NotFoundError, RequestError, StoreUnavailableError
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.services import Services
from broker.sessions.registry import SessionRegistry
from broker.state.session import State
from broker.triggers.runs import RunRequest, RunSettings, RunStarter, run_id
from broker.triggers.schedules import results, timing
from broker.triggers.schedules.check import Check
from broker.triggers.schedules.records import PauseReason, RunRecord, Schedule
from broker.triggers.schedules.registry import ScheduleRegistry
from tools.common.untrusted import fence

STARTS_AT_ONCE = 8
CHECKS_AT_ONCE = 8
MAX_FAILURES = 3
LONGEST_WAIT = timedelta(hours=12)
"""How long a run that waits for the person may keep the next one back."""
REVIEW_SECONDS = 300
WORKTREES_KEPT = 3
UNANSWERED = "It had waited for you for over 12 hours, and was stopped to make way for the next run."
SESSION_DELETED = "The session that it writes to has been deleted."


class RunWorker:
    def __init__(
        self,
        registry: ScheduleRegistry,
        services: Services,
        sessions: SessionRegistry,
        starter: RunStarter,
        alerts: Alerts,
    ) -> None:
        self._alerts = alerts
        self._registry = registry
        self._services = services
        self._sessions = sessions
        self._starter = starter
        self._starts = asyncio.Semaphore(STARTS_AT_ONCE)
        self._checks = asyncio.Semaphore(CHECKS_AT_ONCE)

    async def carry_out(self, schedule: Schedule, run: RunRecord) -> None:
        """Returns when the run has ended and that is stored. Raises NotFoundError if the schedule is deleted."""
        check = Check(self._services.hooks, run_id(schedule.trigger, run.key))
        try:
            if not (run.session or run.outcome):
                run = await self._save(schedule, run, await self._start(schedule, run, check))
        except NotFoundError:
            await check.remove()
            raise
        if schedule.work.command:
            await check.remove()
        if run.session and not run.outcome:
            run = await self._save(schedule, run, await self._follow(schedule, run, run.session))
        await self._close(self._registry.get(schedule.id), run)

    async def _save(self, schedule: Schedule, run: RunRecord, changes: dict[str, Any]) -> RunRecord:
        changed = run.model_copy(update=changes)
        await self._registry.change(schedule.id, lambda now: {"open_run": changed} if now.open_run == run else {})
        return changed

    async def _start(self, schedule: Schedule, run: RunRecord, check: Check) -> dict[str, Any]:
        work, masker = schedule.work, self._services.secrets.masker
        try:
            output: str | None = ""
            if work.command:
                rights = await self._rights(schedule, run)
                async with self._checks, self._services.worktrees.using(rights.workspace):
                    output = await check.output(work.command, rights, may_use_secrets=not schedule.limits)
            if output is None:
                return {"outcome": "skipped"}
            async with self._starts:
                if schedule.id not in self._registry.schedules:
                    return {"outcome": "stopped"}
                return {"session": await self._starter.start(_request(schedule, run, output))}
        except StoreUnavailableError:
            raise
        except RequestError as error:
            is_gone = run.target and isinstance(error, NotFoundError)
            return {"outcome": "failed", "problem": SESSION_DELETED if is_gone else masker.mask(error.message)}

    async def _rights(self, schedule: Schedule, run: RunRecord) -> State:
        """Returns a state with the place and the rights of the run's command. The mode binds only an agent's."""
        if run.target:
            async with self._sessions.hold(run.target) as runner:
                state = runner.journal.state
        else:
            new = self._starter.session_request(_request(schedule, run, ""))
            state = State("new", **{name: getattr(new, name) for name in ("workspace", "mode", "sandbox")})
        await self._services.confinement.require(state)
        return state if schedule.limits else replace(state, mode="full")

    async def _follow(self, schedule: Schedule, run: RunRecord, session: str) -> dict[str, Any]:
        message = run_id(schedule.trigger, run.key)
        try:
            async with self._sessions.hold(session) as runner:
                journal = runner.journal
                while True:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(REVIEW_SECONDS):
                            state = await journal.until(lambda now: journal.is_closed or _is_over(now, message))
                            break
                    if self._is_in_the_way(schedule.id, run) and (stop := _way_to_stop(journal.state, message)):
                        await runner.handle(stop)
                        spent = await results.outcome_of(self._services.store, journal.state, message)
                        return spent | {"outcome": "failed", "problem": UNANSWERED}
                outcome = await results.outcome_of(self._services.store, state, message)
                if outcome["outcome"] == "quiet" and schedule.work.archive_if_quiet:
                    await journal.commit(lambda now: _put_away(now, message))
                return outcome
        except StoreUnavailableError:
            raise
        except RequestError:  # The session has been deleted, or cannot be read.
            return {"outcome": "stopped"}

    def _is_in_the_way(self, id: str, run: RunRecord) -> bool:
        schedule, now = self._registry.schedules.get(id), timing.now()
        return bool(schedule and schedule.due_at and schedule.due_at <= now and now - run.claimed_at > LONGEST_WAIT)

    async def _close(self, schedule: Schedule, run: RunRecord) -> None:
        earlier = await self._registry.add_past_run(schedule.id, run)
        is_failure = run.outcome == "failed"
        failures = schedule.failures + 1 if is_failure else schedule.failures if run.outcome == "stopped" else 0
        pause: PauseReason | None = None
        if is_failure and schedule.due_at:
            pause = "session_deleted" if run.problem == SESSION_DELETED else None
            pause = pause or ("failures" if failures >= MAX_FAILURES else None)
        if pause or (is_failure and not (run.session or run.is_manual or schedule.next_at)):
            await self._alert(schedule, run, pause)
        for old in earlier[WORKTREES_KEPT : WORKTREES_KEPT + 1] if schedule.work.worktree else ():
            await self._clean_up_worktree(old)
        closed = {"open_run": None, "last_run": run, "failures": failures} | ({"paused": pause} if pause else {})
        await self._registry.change(schedule.id, lambda now: closed if now.open_run == run else {})

    async def _alert(self, schedule: Schedule, run: RunRecord, pause: PauseReason | None) -> None:
        what = f"Paused after {MAX_FAILURES} failures in a row." if pause == "failures" else "It could not run."
        text = f"{what} {await results.result_of(self._services.store, run)}"
        await self._alerts.add(schedule.alert_key, Alert(title=schedule.work.title, text=text, path="/schedules"))

    async def _clean_up_worktree(self, run: RunRecord) -> None:
        """Removes the folder of an older run. Its work stays on its branch, and the folder comes back when used."""
        session = await self._services.store.session(run.session) if run.session and not run.target else None
        if session and not session.pinned and (worktree := await self._services.worktrees.at(session.workspace)):
            with suppress(RequestError):
                await self._services.worktrees.clean_up(worktree.name)


def _request(schedule: Schedule, run: RunRecord, output: str) -> RunRequest:
    work = schedule.work
    quiet = f"If you find nothing worth the person's time, answer only: {results.QUIET}."
    return RunRequest(
        trigger=schedule.trigger,
        key=run.key,
        title=work.title,
        text=work.prompt,
        appendix=(
            *([f"The schedule's command printed:\n{fence('output', output)}"] if output else []),
            *([quiet] if work.archive_if_quiet else []),
        ),
        settings=RunSettings(**{name: getattr(work, name) for name in RunSettings.model_fields}),
        limits=schedule.limits,
        session=run.target,
        may_invoke_skill=schedule.limits is None,
    )


def is_queued(state: State, message: str) -> bool:
    return any(each.id == message for each in state.queue)


def _is_over(state: State, message: str) -> bool:
    return state.status == "idle" and not is_queued(state, message)


def _way_to_stop(state: State, message: str) -> c.Command | None:
    """Returns the command that ends a run which waits for the person. It never ends a turn of theirs."""
    if is_queued(state, message) and state.status != "working":
        return c.WithdrawMessage(id=f"{message}-stop", type="withdraw_message", message=message)
    is_own = state.run and state.run.message == message
    return c.Abort(id=f"{message}-stop", type="abort") if is_own and state.status == "waiting" else None


def _put_away(state: State, message: str) -> list[e.StoredEvent]:
    """Marks a quiet run as seen, and archives the session if it was made for the run."""
    if not (state.run and state.run.message == message and state.status == "idle"):
        return []
    return [e.Seen(), *([e.Filed(archived=True)] if state.id == message and not state.pinned else [])]
