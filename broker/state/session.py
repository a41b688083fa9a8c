"""Defines the state of a session, which `reducer.fold` derives from its log."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal

from broker.protocol import events as e
from broker.protocol.blocks import ThinkingLevel, ToolCall
from broker.state.attempts import Attempts
from broker.state.children import ChildState
from broker.state.hooks import HookProgress
from broker.state.repetition import Repetition
from broker.state.run import RunState
from tools.base.result import Artifact
from tools.skills.active import ActiveSkill

TITLE_LENGTH = 80
EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class QueuedMessage:
    """A message that has not entered the conversation yet."""

    id: str
    text: str
    delivery: e.Delivery
    attachments: tuple[Artifact, ...] = ()
    skill: ActiveSkill | None = None
    unattended: bool = False
    sender: e.Sender = "person"
    budget: e.RunBudget | None = None
    held: bool = False
    """Whether an abort or an error holds it back."""
    is_being_edited: bool = False

    def released(self, id: str | None) -> "QueuedMessage":
        """Returns the message after `release_message`. Ending an edit does not lift the hold of an abort."""
        if id == self.id and self.is_being_edited:
            return replace(self, is_being_edited=False)
        return replace(self, held=False) if id in (None, self.id) else self


@dataclass(frozen=True)
class JobState:
    start: e.JobStarted
    started_at: datetime
    seq: int = 0
    outcome: str | None = None
    untold: e.JobEnded | None = None
    """The job's end event, until a notice has told the model of it."""
    wakes: bool = False
    """Whether that notice starts a turn if none is running."""


@dataclass(frozen=True)
class Turn:
    started_at: datetime
    begun_in: int = 0
    """The seq of its latest message, or else of its start."""
    needs_reply: bool = True
    asked_in: int = 0
    calls: tuple[ToolCall, ...] = ()
    """The calls of the answer at `asked_in` that have no result yet."""
    calls_cut_off: bool = False
    started: frozenset[str] = frozenset()
    questions: tuple[e.Question, ...] = ()
    answers: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    awaited_screens: dict[str, e.ScreenName] = field(default_factory=dict)
    """The screen that each call waits to get back from the person, by the call's id."""
    paused: bool = False
    aborting: bool = False
    suspended: bool = False
    crashes: int = 0
    """How often the server has died during a step since the turn last made progress."""
    spending: e.Spending = field(default_factory=e.Spending)
    children_spending: e.Spending = field(default_factory=e.Spending)
    attempts: Attempts = field(default_factory=Attempts)
    unprepared: tuple[tuple[int, ActiveSkill], ...] = ()
    """The skills whose shell lines or approvals have yet to be dealt with, each with its message's seq."""
    approved: tuple[str, ...] = ()
    """The patterns of the calls that a command file has approved."""

    @property
    def needs_the_person(self) -> bool:
        return bool(self.questions or self.awaited_screens)

    @property
    def needs_an_answer(self) -> bool:
        """Returns whether the turn cannot go on without an answer. A later call's approval holds up only that call."""
        later = {call.id for call in self.calls[1:]}
        return any(not (asked.approval and asked.call in later) for asked in self.questions)


@dataclass(frozen=True)
class State:
    id: str
    seq: int = 0
    created_at: datetime = EPOCH
    active_at: datetime = EPOCH
    workspace: str = ""
    machine: str = ""
    """The machine that has it. That comes from the session's row, and not from its log."""
    away: e.Away | None = None
    """Set only in a state that another machine has read from the log."""
    parent: str | None = None
    project: str | None = None
    branch: str | None = None
    base: str | None = None
    model: str | None = None
    thinking: ThinkingLevel | None = None
    mode: e.Mode = "full"
    mode_before_plan: e.Mode | None = None
    max_mode: e.Mode = "full"
    """The most that approving a plan may lead to: what the session's parent or maker has."""
    sandbox: e.Sandbox = "off"
    title: str = ""
    titled_by: Literal["prompt", "model", "person"] | None = None
    pinned: bool = False
    archived: bool = False
    unread: bool = False
    turn: Turn | None = None
    last_end: e.TurnEnded | None = None
    ended_in: int = 0
    """The seq of the latest `turn_ended`."""
    last_sender: e.Sender | None = None
    """Who sent the latest message of the running turn, or else of the last one. None if it had none."""
    answers: int = 0
    """How many whole answers the model has given."""
    queue: tuple[QueuedMessage, ...] = ()
    jobs: tuple[JobState, ...] = ()
    children: tuple[ChildState, ...] = ()
    untold_git: tuple[e.GitAction, ...] = ()
    """The person's latest git actions, until the model has been told of them."""
    profile: e.AgentProfile | None = None
    """Its kind and limits, if it is a sub-agent, or a run that may not use all tools."""
    trigger: e.Trigger | None = None
    run: RunState | None = None
    isolation: e.Isolated | None = None
    """Set in a webhook's run, and in its sub-agents and forks."""
    max_sandbox: e.Sandbox = "off"
    """The sandbox that allows the most of those that it may have."""
    chosen_mode: e.Mode | None = None
    chosen_sandbox: e.Sandbox | None = None
    """What the person had lowered a child to when its limits last changed. It goes back to no more than that."""
    skills: tuple[ActiveSkill, ...] = ()
    """The skills of the running turn, or else of the last one, which a retry or a job may continue."""
    agenda: e.Agenda = field(default_factory=e.Agenda)
    compaction_requested: bool = False
    compaction_keep: str = ""
    """The person's words about what the summary that they asked for should keep."""
    prefix_at: int = 0
    """The seq of the latest `prefix_set`, or 0."""
    purged_at: int = 0
    """The seq of the latest `purged`, on any branch. Signatures from before it are for another text."""
    context_from: int = 0
    """The seq from which the model gets events unsummarised."""
    context_tokens: int = 0
    abandoned: tuple[tuple[int, int], ...] = ()
    """The first and the last seq of each range that a rewind has taken off the live branch, in order."""
    restoring: int | None = None
    """The seq of the rewind or revert whose files have yet to be put back."""
    spending: e.Spending = field(default_factory=e.Spending)
    unattended: e.Spending = field(default_factory=e.Spending)
    """What has been spent since the person last wrote or answered."""
    repetition: Repetition = field(default_factory=Repetition)
    hooks: HookProgress = field(default_factory=HookProgress)
    overspending_allowed: frozenset[str] = frozenset()
    is_watched: bool = True
    """Whether somebody is there to answer, by the last message."""
    has_read_outside_text: bool = False
    """Whether the model has got untrusted text since the message that began its work."""
    has_read_workspace_text: bool = False
    """Whether it has ever got a file, a command's output or a repository's instructions."""
    own_words: str = ""
    """The start of the latest message, if the person wrote it."""
    taken_screens: tuple[e.ScreenName, ...] = ()
    interruptions: int = 0
    """Counts the pauses, resumes and takeovers, so that a running call can notice one."""

    @property
    def status(self) -> e.Status:
        if self.turn is None:
            if self.restoring or self.compaction_requested or self.has_news:
                return "working"
            return "waiting" if self._waits_on_a_child else "working" if self.running_children else "idle"
        is_paused = self.turn.paused and self.turn.started <= self.suspended_calls
        held = self.turn.needs_the_person or is_paused or self._waits_on_a_child
        return "waiting" if held and not self.turn.aborting else "working"

    @property
    def _waits_on_a_child(self) -> bool:
        held = (child for child in self.children if child.status in ("asking", "paused") and not child.is_aborted)
        return any(self.turn is None or child.start.call in self.suspended_calls for child in held)

    @property
    def suspended_calls(self) -> frozenset[str]:
        """Returns the started calls that wait for an answer or a child. They hold no task, and run again afterwards."""
        if self.turn is None:
            return frozenset()
        asking = {question.call for question in self.turn.questions if question.suspends}
        delegating = {child.start.call for child in self.running_children if not child.start.background}
        return self.turn.started & (asking if self.is_steered else asking | delegating)

    @property
    def running_children(self) -> tuple[ChildState, ...]:
        return tuple(child for child in self.children if child.is_running)

    @property
    def is_paused(self) -> bool:
        """Returns whether the person has paused the turn or, between turns, the children in the background."""
        return self.turn.paused if self.turn else any(child.is_told_to_pause for child in self.running_children)

    def child(self, id: str) -> ChildState | None:
        return next((child for child in self.children if child.id == id), None)

    @property
    def is_stopped(self) -> bool:
        """Returns whether an abort or an error keeps the agent stopped until the person says otherwise."""
        return self.turn.aborting if self.turn else bool(self.last_end and self.last_end.reason != "done")

    @property
    def is_steered(self) -> bool:
        """Returns whether a message waits to enter the running turn."""
        return any(message.delivery == "steer" for message in self.ready_messages)

    @property
    def project_folder(self) -> str:
        """Returns the folder that the session belongs to: its workspace, or the one that this is a worktree of."""
        return self.project or self.workspace

    @property
    def running_turn(self) -> Turn:
        """Returns the turn, for code that runs only during one."""
        assert self.turn
        return self.turn

    @property
    def active_model(self) -> str | None:
        """The model that the next request goes to: a fallback, or else the session's own."""
        return (self.turn and self.turn.attempts.fallback) or self.model

    @property
    def restrictions(self) -> tuple[e.Mode, e.Sandbox]:
        """Returns the mode and the sandbox. A permission check holds for as long as they stay the same."""
        return self.mode, self.sandbox

    @property
    def is_read_only(self) -> bool:
        """Returns whether the mode lets the agent change nothing."""
        return self.mode in ("plan", "read_only")

    def lacks(self, grant: str | None) -> bool:
        """Says whether the session is isolated, and the person has not allowed it this."""
        return self.isolation is not None and grant is not None and grant not in self.isolation.allows

    def is_live(self, seq: int) -> bool:
        return not any(first <= seq <= last for first, last in self.abandoned)

    @property
    def has_news(self) -> bool:
        """Returns whether a waiting message, an ended job or a child's report is due to start a turn."""
        return bool(self.ready_messages) or self.is_woken

    @property
    def is_woken(self) -> bool:
        return any(job.wakes for job in self.jobs) or any(child.wakes for child in self.children)

    @property
    def ready_messages(self) -> list[QueuedMessage]:
        """Returns the waiting messages that nothing holds back."""
        return list(takewhile(lambda each: not each.is_being_edited, (each for each in self.queue if not each.held)))

    @property
    def active_skills(self) -> tuple[ActiveSkill, ...]:
        return self.skills if self.turn else ()

    @property
    def running_jobs(self) -> tuple[JobState, ...]:
        return tuple(job for job in self.jobs if job.outcome is None)

    @property
    def commands(self) -> dict[str, str]:
        """Returns the shell commands that have started and not ended, by the id of their call or job."""
        calls = [call for call in self.turn.calls if call.id in self.turn.started] if self.turn else []
        foreground = {call.id: str(call.arguments["command"]) for call in calls if "command" in call.arguments}
        return foreground | {job.start.job: job.start.command for job in self.running_jobs}

    @property
    def unfinished(self) -> bool:
        """Returns whether a server that starts has work to continue in this session."""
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
            running_children=len(self.running_children),
            created_at=self.created_at,
            active_at=self.active_at,
            spending=self.spending,
            todos=self.agenda.todos,
            machine=self.machine,
            parent=self.parent,
            project=self.project,
            branch=self.branch,
            trigger=self.trigger,
        )
