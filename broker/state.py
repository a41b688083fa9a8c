"""What a session is and owes right now: a pure fold of its log."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

from broker import events as e
from broker.blocks import ThinkingLevel, ToolCall
from tools.result import Artifact
from tools.skills.active import ActiveSkill

TITLE_LENGTH = 80
FINISHED_JOBS_KEPT = 20
EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Waiting:
    """A message that has not entered the conversation yet."""

    id: str
    text: str
    delivery: e.Delivery
    attachments: tuple[Artifact, ...] = ()
    skill: ActiveSkill | None = None
    held: bool = False


@dataclass(frozen=True)
class JobState:
    start: e.JobStarted
    started_at: datetime
    seq: int = 0
    outcome: str | None = None
    untold: e.JobEnded | None = None
    """Its end, until a notice has told the model."""
    wakes: bool = False
    """Whether that notice is worth a turn of its own."""


@dataclass(frozen=True)
class Restoring:
    """Files that have yet to be put back: from one checkpoint to another, and all of them or one."""

    saved: str
    target: str
    path: str | None = None


@dataclass(frozen=True)
class Turn:
    started_at: datetime
    begun_in: int = 0
    """The seq of its latest message, or else of its start."""
    reply_owed: bool = True
    asked_in: int = 0
    calls: tuple[ToolCall, ...] = ()
    """The calls of the answer at `asked_in` that have no result yet."""
    calls_cut_off: bool = False
    started: frozenset[str] = frozenset()
    questions: tuple[e.Question, ...] = ()
    answers: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    awaited_screens: dict[str, e.ScreenName] = field(default_factory=dict)
    """By the call that waits for it to be handed back."""
    paused: bool = False
    aborting: bool = False
    suspended: bool = False
    crashes: int = 0
    """Suspect recoveries since the turn last made progress."""
    failures: dict[str, int] = field(default_factory=dict)
    """How often each call has failed in the same way, since a call last succeeded or the model was warned."""
    warned: bool = False

    @property
    def needs_the_person(self) -> bool:
        return bool(self.questions or self.awaited_screens)

    @property
    def needs_an_answer(self) -> bool:
        """Whether nothing can go on without one. The approval of a later call holds up only that call."""
        later = {call.id for call in self.calls[1:]}
        return any(not (asked.approval and asked.call in later) for asked in self.questions)


@dataclass(frozen=True)
class State:
    id: str
    seq: int = 0
    created_at: datetime = EPOCH
    active_at: datetime = EPOCH
    workspace: str = ""
    model: str | None = None
    thinking: ThinkingLevel | None = None
    mode: e.Mode = "full"
    sandbox: e.Sandbox = "off"
    title: str = ""
    titled_by: Literal["prompt", "model", "person"] | None = None
    pinned: bool = False
    archived: bool = False
    unread: bool = False
    turn: Turn | None = None
    last_end: e.TurnEnded | None = None
    answers: int = 0
    """How many whole answers the model has given."""
    queue: tuple[Waiting, ...] = ()
    jobs: tuple[JobState, ...] = ()
    skills: tuple[ActiveSkill, ...] = ()
    """Those of the running turn, or else of the last one, which a retry or a job may continue."""
    compaction_requested: bool = False
    prefix_at: int = 0
    """The seq of the latest `prefix_set`, or 0."""
    context_from: int = 0
    """The seq from which the model gets events unsummarised."""
    context_tokens: int = 0
    abandoned: tuple[tuple[int, int], ...] = ()
    """The first and the last seq of each stretch that a rewind has taken off the live branch, in order."""
    restoring: Restoring | None = None
    spending: e.Spending = field(default_factory=e.Spending)
    overspending_allowed: frozenset[str] = frozenset()
    taken_screens: tuple[e.ScreenName, ...] = ()
    interruptions: int = 0
    """Grows with each pause and each takeover."""

    @property
    def status(self) -> e.Status:
        if self.turn is None:
            return "working" if self.restoring or self.compaction_requested or self.has_news else "idle"
        held = self.turn.needs_the_person or (self.turn.paused and not self.turn.started)
        return "waiting" if held and not self.turn.aborting else "working"

    def is_live(self, seq: int) -> bool:
        return not any(first <= seq <= last for first, last in self.abandoned)

    @property
    def has_news(self) -> bool:
        """Whether something waits that starts a turn."""
        return any(not message.held for message in self.queue) or any(job.wakes for job in self.jobs)

    @property
    def active_skills(self) -> tuple[ActiveSkill, ...]:
        return self.skills if self.turn else ()

    @property
    def running_jobs(self) -> tuple[JobState, ...]:
        return tuple(job for job in self.jobs if job.outcome is None)

    @property
    def commands(self) -> dict[str, str]:
        """The shell commands that have started and not ended, by the id of their call or job."""
        calls = [call for call in self.turn.calls if call.id in self.turn.started] if self.turn else []
        foreground = {call.id: str(call.arguments["command"]) for call in calls if "command" in call.arguments}
        return foreground | {job.start.job: job.start.command for job in self.running_jobs}

    @property
    def unfinished(self) -> bool:
        """Whether a server that starts has to take this session up."""
        return self.status != "idle" or bool(self.running_jobs)

    @property
    def session(self) -> e.Session:
        return e.Session(
            id=self.id,
            title=self.title or "New session",
            workspace=self.workspace,
            model=self.model,
            thinking=self.thinking,
            mode=self.mode,
            sandbox=self.sandbox,
            status=self.status,
            outcome=self.last_end.reason if self.last_end else None,
            unread=self.unread,
            pinned=self.pinned,
            archived=self.archived,
            running_jobs=len(self.running_jobs),
            created_at=self.created_at,
            active_at=self.active_at,
            spending=self.spending,
        )


def fold(state: State, entries: Iterable[e.Entry]) -> State:
    for entry in entries:
        event = entry.event
        state = _fold_session(state, entry)
        state = replace(
            state,
            seq=entry.seq,
            turn=_fold_turn(state.turn, entry),
            queue=_fold_queue(state.queue, event),
            jobs=_fold_jobs(state, entry),
            skills=_fold_skills(state.skills, event),
            spending=state.spending.plus(event) if isinstance(event, e.Charge) else state.spending,
        )
    return state


def _fold_session(state: State, entry: e.Entry) -> State:
    match event := entry.event:
        case e.SessionCreated():
            return replace(state, created_at=entry.at, active_at=entry.at, **dict(event))
        case e.Configured() | e.Filed():
            return replace(state, **event.model_dump(exclude_none=True))
        case e.Titled() if event.by == "person" or state.titled_by != "person":
            return replace(state, title=event.title, titled_by=event.by)
        case e.Forked() | e.Imported():  # What came along was paid for elsewhere.
            active_at = entry.at if isinstance(event, e.Forked) else state.active_at
            return replace(state, active_at=active_at, unread=False, spending=e.Spending())
        case e.Seen():
            return replace(state, unread=False)
        case e.PrefixSet():
            return replace(state, prefix_at=entry.seq)
        case e.TurnStarted():
            return replace(state, active_at=entry.at, last_end=None, unread=False, archived=False)
        case e.UserMessage() if state.titled_by is None and event.text.strip():
            return replace(state, title=as_title(event.text), titled_by="prompt")
        case e.AssistantMessage() if event.whole:
            return replace(state, answers=state.answers + 1, context_tokens=event.usage.total or state.context_tokens)
        case e.Answered(value="allow") if state.turn and any(
            asked.question == event.question and asked.kind == "spending" for asked in state.turn.questions
        ):
            return replace(state, unread=False, overspending_allowed=state.overspending_allowed | {event.question})
        case e.Question() | e.Answered():
            return replace(state, unread=isinstance(event, e.Question))
        case e.TurnEnded():
            return replace(state, active_at=entry.at, last_end=event, unread=event.reason != "aborted")
        case e.Paused() | e.Resumed():  # A call that is under way goes on into a pause.
            return replace(state, interruptions=state.interruptions + 1)
        case e.ScreenTaken():
            taken = (*state.taken_screens, event.screen)
            return replace(state, taken_screens=taken, interruptions=state.interruptions + 1)
        case e.ScreenReturned():
            return replace(state, taken_screens=tuple(it for it in state.taken_screens if it != event.screen))
        case e.CompactionRequested():
            return replace(state, compaction_requested=True)
        case e.CompactionFailed() | e.AbortRequested():
            return replace(state, compaction_requested=False)
        case e.Compacted():
            return replace(
                state, compaction_requested=False, context_from=event.kept_from, context_tokens=event.tokens_after
            )
        case e.Rewound():
            return _rewind(replace(state, active_at=entry.at), event)
        case e.Reverted():
            return replace(state, restoring=Restoring(event.saved, event.restores, event.path))
        case e.Restored():
            return replace(state, restoring=None)
    return state


def _rewind(state: State, event: e.Rewound) -> State:
    if event.title is not None and state.titled_by != "person":
        state = replace(state, title=event.title, titled_by="model" if event.title else None, answers=0)
    return replace(
        state,
        abandoned=event.abandoned,
        restoring=Restoring(event.saved, event.restores) if event.saved and event.restores else None,
        prefix_at=event.prefix_at,
        context_from=event.context_from,
        context_tokens=event.context_tokens,
        last_end=None,
        unread=False,
        skills=(),
    )


def _fold_turn(turn: Turn | None, entry: e.Entry) -> Turn | None:
    event = entry.event
    if isinstance(event, e.TurnStarted):
        return Turn(started_at=entry.at, begun_in=entry.seq)
    if turn is None or isinstance(event, e.TurnEnded):
        return None
    match event:
        case e.UserMessage():
            return replace(turn, begun_in=entry.seq, reply_owed=True, failures={}, warned=False)
        case e.Notice(job=None):
            return replace(turn, failures={}, warned=True)
        case e.Notice():
            return replace(turn, reply_owed=True)
        case e.AssistantMessage() if event.whole:
            return replace(
                turn,
                reply_owed=bool(event.calls),
                asked_in=entry.seq,
                calls=event.calls,
                calls_cut_off=event.stop == "length",
                crashes=0,
            )
        case e.ToolStarted():
            return replace(turn, started=turn.started | {event.call})
        case e.ToolResult():
            return _close_call(turn, event)
        case e.Question():
            answers = {asked: value for asked, value in turn.answers.items() if asked != event.question}
            return replace(turn, questions=(*turn.questions, event), answers=answers)
        case e.Answered():
            still_open = tuple(asked for asked in turn.questions if asked.question != event.question)
            answers = {**turn.answers, event.question: event.value}
            reasons = {**turn.reasons, event.question: event.reason} if event.reason else turn.reasons
            return replace(turn, questions=still_open, answers=answers, reasons=reasons)
        case e.ScreenAwaited():
            return replace(turn, awaited_screens={**turn.awaited_screens, event.call: event.screen})
        case e.ScreenReturned():
            awaited = {call: screen for call, screen in turn.awaited_screens.items() if screen != event.screen}
            return replace(turn, awaited_screens=awaited)
        case e.Paused() | e.Resumed():
            return replace(turn, paused=isinstance(event, e.Paused))
        case e.AbortRequested():
            return replace(turn, aborting=True, questions=())
        case e.Suspended():
            return replace(turn, suspended=True)
        case e.Recovered():
            return replace(turn, suspended=False, crashes=turn.crashes + event.suspect)
        case e.Compacted():
            return replace(turn, crashes=0)
    return turn


def _close_call(turn: Turn, result: e.ToolResult) -> Turn:
    failures: dict[str, int] = {}
    if result.is_error:
        attempt = [(call.name, call.arguments) for call in turn.calls if call.id == result.call]
        # The text counts too: a test run that fails differently each time is progress.
        text = result.text.replace(result.call, "")  # The path of a long output has the call's id in it.
        key = hashlib.sha256(json.dumps([attempt, text], sort_keys=True).encode()).hexdigest()[:16]
        failures = {**turn.failures, key: turn.failures.get(key, 0) + 1}
    return replace(
        turn,
        calls=tuple(call for call in turn.calls if call.id != result.call),
        started=turn.started - {result.call},
        questions=tuple(asked for asked in turn.questions if asked.call != result.call),
        awaited_screens={call: screen for call, screen in turn.awaited_screens.items() if call != result.call},
        crashes=0,
        failures=failures,
        warned=turn.warned and result.is_error,
    )


def _fold_queue(queue: tuple[Waiting, ...], event: e.Stored) -> tuple[Waiting, ...]:
    match event:
        case e.MessageQueued():
            return (*queue, Waiting(event.message, event.text, event.delivery, event.attachments, event.skill))
        case e.MessageEdited():
            return tuple(
                replace(each, text=event.text, skill=event.skill) if each.id == event.message else each
                for each in queue
            )
        case e.MessageWithdrawn() | e.UserMessage():
            return tuple(each for each in queue if each.id != event.message)
        case e.MessageReleased():
            return tuple(replace(each, held=False) if event.message in (None, each.id) else each for each in queue)
        case e.AbortRequested() | e.TurnEnded(reason="error"):
            return tuple(replace(each, held=True) for each in queue)
    return queue


def _fold_skills(skills: tuple[ActiveSkill, ...], event: e.Stored) -> tuple[ActiveSkill, ...]:
    match event:
        case e.TurnStarted(continues=False):
            return ()
        case e.UserMessage() | e.SkillLoaded() if event.skill and event.skill not in skills:
            return (*skills, event.skill)
    return skills


def _fold_jobs(state: State, entry: e.Entry) -> tuple[JobState, ...]:
    jobs = state.jobs
    match event := entry.event:
        case e.JobStarted():
            forgotten = [job for job in jobs if job.outcome and not job.untold][:-FINISHED_JOBS_KEPT]
            return (*(job for job in jobs if job not in forgotten), JobState(event, entry.at, entry.seq))
        case e.JobEnded():
            ended = [job for job in jobs if job.start.job == event.job]
            if not all(state.is_live(job.seq) for job in ended):  # The model knows nothing of it.
                return tuple(replace(job, outcome=event.outcome) if job in ended else job for job in jobs)
            # After an abort or an error the agent stays at rest until the person says otherwise.
            at_rest = state.turn.aborting if state.turn else bool(state.last_end and state.last_end.reason != "done")
            news = not (event.stopped or at_rest)
            return tuple(
                replace(job, outcome=event.outcome, untold=event, wakes=news and job.start.by == "agent")
                if job.start.job == event.job
                else job
                for job in jobs
            )
        case e.Notice():
            return tuple(replace(job, untold=None, wakes=False) if job.start.job == event.job else job for job in jobs)
        case e.AbortRequested() | e.TurnEnded(reason="error"):
            return tuple(replace(job, wakes=False) for job in jobs)
        case e.Rewound():
            return tuple(job if state.is_live(job.seq) else replace(job, untold=None, wakes=False) for job in jobs)
    return jobs


def as_title(text: str, length: int = TITLE_LENGTH) -> str:
    line = " ".join(text.lstrip()[: length * 20].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
