"""Starts a run exactly once: its session and its message have ids that follow from its trigger and its key."""

import hashlib
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from broker.permissions.modes import narrower, narrower_sandbox
from broker.permissions.rules import Permissions
from broker.protocol import events as e
from broker.protocol.blocks import ThinkingChoice
from broker.protocol.commands import FilePath, Name
from broker.sessions.creation import SessionRequest
from broker.sessions.registry import SessionRegistry
from broker.state.session import TITLE_LENGTH, QueuedMessage
from broker.workspaces.worktrees.service import Worktrees
from tools.common.text import one_line


class RunSettings(BaseModel, frozen=True, defer_build=True):
    """How a run's new session is set up. What is null comes from the defaults at that time."""

    machine: Name | None = Field(default=None, description="Where there are several. By default the one that is asked.")
    workspace: FilePath | None = None
    model: Name | None = None
    thinking: ThinkingChoice | None = None
    mode: e.Mode | None = None
    sandbox: e.Sandbox | None = None
    worktree: bool = Field(default=False, description="Whether each run gets a worktree of its own.")
    budget: e.RunBudget = e.RunBudget()


class RunLimits(BaseModel, frozen=True, defer_build=True):
    """The most that a run may do, whatever its settings say. Its sub-agents are held to the same."""

    mode: e.Mode = "full"
    sandbox: e.Sandbox = "off"
    allowed: tuple[tuple[str, ...], ...] = Field(default=(), description="A call must match a pattern of each list.")
    denied: tuple[str, ...] = Field(default=(), description="A call may match none of these patterns.")


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    trigger: e.Trigger
    key: str
    """Tells this run from the trigger's others: a due time, or a delivery's id."""
    title: str
    subject: str = ""
    """Goes before the title. A stranger may have written it, so it stays out of the branch's name."""
    text: str
    appendix: tuple[str, ...] = ()
    """Paragraphs that follow the text, and never become a skill's arguments."""
    settings: RunSettings
    limits: RunLimits | None = None
    isolation: e.Isolated | None = None
    session: str | None = None
    """An existing session to send the message to. Of the settings, only the budget then applies."""
    may_invoke_skill: bool = False
    """Whether a leading `/name` runs that skill. Only for a text that is all the person's own."""

    @property
    def id(self) -> str:
        return run_id(self.trigger, self.key)


def run_id(trigger: e.Trigger, key: str) -> str:
    """Returns the id of a run's message, which is also that of its new session."""
    return hashlib.sha256(f"{trigger.kind} {trigger.id} {key}".encode()).hexdigest()[:16]


class RunStarter:
    """Starts runs. Repeating a call does nothing more, for as long as the session exists.

    So a caller stores that a run is due, calls `start` until it has returned, and then stores that too.
    """

    def __init__(self, sessions: SessionRegistry, permissions: Permissions, worktrees: Worktrees) -> None:
        self._sessions = sessions
        self._permissions = permissions
        self._worktrees = worktrees

    async def start(self, run: RunRequest) -> str:
        """Sends a run's message, and returns the id of its session. Raises RequestError."""
        id = run.session or (await self._sessions.creator.create(self.session_request(run))).id
        text = "\n\n".join([run.text, *run.appendix])
        message = QueuedMessage(
            run.id, text, "follow_up", unattended=True, sender=run.trigger.kind, budget=run.settings.budget
        )
        async with self._sessions.hold(id) as runner, self._worktrees.using(runner.journal.state.workspace):
            await runner.commands.deliver(message, invocation=run.text if run.may_invoke_skill else "")
        return id

    def session_request(self, run: RunRequest) -> SessionRequest:
        """Returns what a run's new session is to be."""
        settings, limits, defaults = run.settings, run.limits, self._permissions.defaults
        title = one_line(f"{run.subject} · {run.title}" if run.subject else run.title, TITLE_LENGTH)
        request = SessionRequest(
            id=run.id,
            branch_hint=run.title,
            opening=(e.Triggered(trigger=run.trigger), e.Titled(title=title, by="model")),
            **settings.model_dump(exclude={"budget", "machine"}),
        )
        if run.isolation:
            request = replace(request, opening=(*request.opening, run.isolation))
        if limits is None:
            return request
        profile = e.AgentProfile(kind=run.trigger.kind, allowed=limits.allowed, denied=limits.denied, ancestors=())
        return replace(
            request,
            mode=narrower(settings.mode or defaults.mode, limits.mode),
            sandbox=narrower_sandbox(settings.sandbox or defaults.sandbox, limits.sandbox),
            opening=(
                *request.opening,
                e.RightsLimited(mode=limits.mode, sandbox=limits.sandbox),
                *([e.ProfileSet(profile=profile)] if limits.allowed or limits.denied else []),
            ),
        )
