"""Describes schedules and their runs, for the API and the page."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Literal

from pydantic import BaseModel, Field

from broker.errors import NotFoundError, UnreadableLogError
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets
from broker.state.session import State
from broker.store import Store
from broker.triggers.runs import run_id
from broker.triggers.schedules import results, timing
from broker.triggers.schedules.records import PauseReason, RunOutcome, RunRecord, Schedule, ScheduleWork
from broker.triggers.schedules.registry import RUNS_KEPT, ScheduleRegistry
from broker.triggers.schedules.worker import is_queued
from tools.common.text import one_line


class ScheduleInfo(ScheduleWork, frozen=True):
    id: str
    cron: str | None
    at: datetime | None
    timezone: str
    words: str = Field(description="When it runs.")
    next_at: datetime | None = Field(description="Null while it is paused, and after its only time.")
    next_times: list[datetime]
    paused: PauseReason | None
    is_running: bool
    is_away: bool = Field(description="Whether its machine is away. The times that it misses become one run.")
    last_outcome: RunOutcome | None
    made_by: str | None = Field(description="The session whose agent made it.")
    revision: int


class RunInfo(BaseModel, defer_build=True):
    due: datetime
    session: str | None = Field(description="Null if it was skipped or could not start.")
    status: RunOutcome | Literal["working", "waiting"]
    result: str = Field(description="The start of its answer, why it failed, or what it waits for.")
    spending: e.Spending
    missed: int = Field(description="How many earlier times it stands for, counted up to 100.")
    is_manual: bool


class ScheduleViews:
    def __init__(
        self,
        registry: ScheduleRegistry,
        store: Store,
        secrets: NamedSecrets,
        load_state: Callable[[str], Awaitable[State]],
    ) -> None:
        self.places = registry.places
        self._registry = registry
        self._store = store
        self._secrets = secrets
        self._load_state = load_state

    def all(self) -> list[Schedule]:
        """Returns the schedules in the order in which they were made, those that are over last."""
        return sorted(self._registry.schedules.values(), key=lambda each: (each.next_at is None, each.created_at))

    @property
    def needing_attention(self) -> int:
        return sum(each.needs_attention for each in self._registry.schedules.values())

    def get(self, id: str) -> Schedule:
        return self._registry.get(id)

    def describe(self, schedule: Schedule) -> ScheduleInfo:
        when, due, mask = schedule.timing, schedule.due_at, self._secrets.masker.mask
        later = islice(when.after(max(due, timing.now())), timing.NEXT_TIMES - 1) if due else ()
        # A secret may have been stored after the schedule.
        texts = {name: mask(getattr(schedule.work, name)) for name in ("prompt", "name", "command")}
        return ScheduleInfo(
            **dict(schedule.work) | texts,
            **vars(when),
            id=schedule.id,
            words=when.words,
            next_at=due,
            next_times=[due, *later] if due else [],
            paused=schedule.paused,
            is_running=schedule.open_run is not None,
            is_away=self.places.is_away(schedule.work.machine),
            last_outcome=schedule.last_run.outcome if schedule.last_run else None,
            made_by=schedule.made_by,
            revision=schedule.revision,
        )

    async def runs(self, id: str, limit: int = RUNS_KEPT) -> list[RunInfo]:
        """Returns a schedule's runs, the newest first. One whose session does not exist yet is left out."""
        schedule = self._registry.get(id)
        past = (await self._registry.past_runs(id))[:limit]
        run = schedule.open_run
        is_shown = run and (run.session or run.outcome) and all(each.key != run.key for each in past)
        return [await self.run(schedule, each) for each in ([run] if run and is_shown else []) + past]

    async def run(self, schedule: Schedule, run: RunRecord) -> RunInfo:
        info = RunInfo(
            **run.model_dump(include={"due", "session", "spending", "missed", "is_manual"}),
            status=run.outcome or "working",
            result=self._secrets.masker.mask(await results.result_of(self._store, run)),
        )
        if run.session and not run.outcome:
            with suppress(NotFoundError, UnreadableLogError):
                state, message = await self._load_state(run.session), run_id(schedule.trigger, run.key)
                if state.run and state.run.message == message:
                    info.spending = state.spending - state.run.spent_before
                if reason := _waits_for(state, message):
                    info.status, info.result = "waiting", reason
        return info


def _waits_for(state: State, message: str) -> str | None:
    if is_queued(state, message):
        return "Its message waits in the session's queue."
    if state.turn and state.turn.questions:
        return one_line(state.turn.questions[0].text.replace("\n", ": ", 1), results.RESULT_CHARACTERS)
    if state.turn and state.turn.attempts.quota_wait:
        return "It waits for its model's usage limit to reset."
    return "It is paused, or a sub-agent or a screen waits for you." if state.status == "waiting" else None
