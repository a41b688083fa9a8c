"""Defines a schedule and its runs, as they are asked for and as they are stored."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from broker.protocol import events as e
from broker.triggers.runs import RunLimits, RunSettings
from broker.triggers.schedules.timing import Timing
from tools.common.text import Text, one_line

MAX_PROMPT_CHARACTERS = 20_000
MAX_COMMAND_CHARACTERS = 4000

Short = Annotated[Text, Field(max_length=200)]
PauseReason = Literal["person", "failures", "restore", "session_deleted", "purge"]
RunOutcome = Literal["done", "quiet", "skipped", "stopped", "failed"]


class ScheduleWork(RunSettings, frozen=True):
    """What each run does."""

    prompt: Text = Field(max_length=MAX_PROMPT_CHARACTERS)
    name: Short = ""
    session: Short | None = Field(default=None, description="The session to write to, in place of a new one each time.")
    command: Text = Field(
        default="",
        max_length=MAX_COMMAND_CHARACTERS,
        description="Runs first. Exit 0 starts the run, which gets its output; exit 1 skips it.",
    )
    archive_if_quiet: bool = Field(default=False, description="Whether a run with nothing to say archives itself.")

    @property
    def title(self) -> str:
        return one_line(self.name or self.prompt, 60)


class NewSchedule(ScheduleWork, frozen=True, extra="forbid"):
    cron: Short | None = None
    at: Short | None = Field(default=None, description="ISO 8601, or a delay such as `+90m`.")
    timezone: Short | None = Field(default=None, description="By default the server's.")


class RunRecord(BaseModel, frozen=True, defer_build=True):
    key: str
    due: datetime
    claimed_at: datetime
    missed: int = 0
    """How many earlier times it stands for."""
    is_manual: bool = False
    target: str | None = None
    """The existing session that it writes to."""
    session: str | None = None
    """Its session, once that has its message."""
    outcome: RunOutcome | None = None
    problem: str = ""
    """Why it failed, if its session's log does not say."""
    result_in: int | None = None
    """The seq of its last answer, or of its error. The text stays in the log, and goes with it."""
    spending: e.Spending = e.Spending()


class Schedule(BaseModel, frozen=True, defer_build=True):
    """A stored schedule. It holds the next time and the open run, so that one write turns the one into the other."""

    id: str
    work: ScheduleWork
    timing: Timing
    created_at: datetime
    made_by: str | None = None
    """The session whose agent made it."""
    limits: RunLimits | None = None
    revision: int = 1
    """Counts the edits."""
    next_at: datetime | None
    counted_from: datetime
    """The latest time that it has seen. If the clock is set back, no time before this is due again."""
    paused: PauseReason | None = None
    failures: int = 0
    open_run: RunRecord | None = None
    last_run: RunRecord | None = None

    @property
    def trigger(self) -> e.Trigger:
        return e.Trigger(kind="schedule", id=self.id)

    @property
    def alert_key(self) -> str:
        return f"schedule-{self.id}"

    @property
    def needs_attention(self) -> bool:
        """Returns whether it has paused by itself, or its only time came and it could not start."""
        run = self.last_run
        is_lost = run is not None and run.outcome == "failed" and not (run.session or self.next_at)
        return is_lost or self.paused not in (None, "person")

    @property
    def due_at(self) -> datetime | None:
        return None if self.paused else self.next_at

    def held(self, reason: PauseReason) -> dict[str, Any]:
        """Returns the changes that pause it and stop its open run."""
        run = self.open_run
        stopped = {"open_run": run.model_copy(update={"outcome": "stopped"})} if run and not run.outcome else {}
        return stopped | ({"paused": reason} if self.due_at else {})
