"""Carries out a `task` call: creates a child or finds an earlier one, gives it the work, and returns its report."""

import hashlib
import re
from collections.abc import Awaitable, Callable

from broker.errors import NotFoundError, OtherMachineError, as_tool_error
from broker.log.journal import Journal
from broker.models.catalogue.catalogue import Catalogue
from broker.permissions import profiles
from broker.permissions.placement import Place, place_for
from broker.protocol import events as e
from broker.sessions.children.following import HoldJournal
from broker.sessions.children.remote_children import RemoteChildren
from broker.sessions.creation import SessionRequest
from broker.setup.agents import AgentKinds
from broker.state.session import TITLE_LENGTH, State
from tools.agents.kinds import AgentKind
from tools.agents.tool import Assignment
from tools.base.result import Result
from tools.common.text import one_line
from tools.errors import CallSuspendedError, ToolError

MAX_RUNNING = 20
MAX_RUNNING_BELOW_A_CHILD = 4
MAX_CHILDREN = 500

CreateSession = Callable[[SessionRequest], Awaitable[e.Session]]


def child_id_for(parent: str, call: str) -> str:
    """Names a child after the call that starts it, so that running the call again finds the same one."""
    return hashlib.sha256(f"{parent} {call}".encode()).hexdigest()[:16]


class Delegator:
    def __init__(
        self,
        journal: Journal,
        kinds: AgentKinds,
        catalogue: Catalogue,
        hold: HoldJournal,
        create: CreateSession,
        remote: RemoteChildren | None,
    ) -> None:
        self._journal = journal
        self._kinds = kinds
        self._catalogue = catalogue
        self._hold = hold
        self._create = create
        self._remote = remote
        self._starting: set[str] = set()
        """The children that calls are preparing right now. They count against the limit."""

    async def delegate(self, call: str, assignment: Assignment) -> Result:
        """Returns a call's result. Raises ToolError, or CallSuspendedError while it has to wait for the child."""
        id = assignment.session or child_id_for(self._journal.state.id, call)
        known = self._journal.state.child(id)
        if not (known and known.start.call == call):
            with as_tool_error():
                await self._start(id, call, assignment)
        state = self._journal.state
        child = state.child(id)
        assert child
        if call in state.suspended_calls:
            raise CallSuspendedError
        if child.outcome and child.untold:
            end = child.untold[-1]
            details = {"child": id, "ended_in": end.ended_in}
            outcome = {"done": {}, "aborted": {"outcome": "stopped"}, "error": {"outcome": "failed"}}[end.reason]
            return Result(end.report, is_error=end.reason != "done", details=details | outcome)
        why = "" if assignment.background else "A message has come for you. "
        return Result(
            f"{why}The sub-agent {id} works in the background. You get its answer when it ends, so don't poll: go on, "
            "or end your turn.",
            details={"child": id, "outcome": "in the background"},
        )

    async def _start(self, id: str, call: str, assignment: Assignment) -> None:
        self._require_room(id, is_new=not assignment.session)
        self._starting.add(id)
        try:
            parent = self._journal.state
            place = place_for(parent, assignment.machine, assignment.workspace)
            child = await (self._earlier(id) if assignment.session else self._new(id, assignment, place))
            known = parent.child(id)
            is_elsewhere = known.start.is_elsewhere if known else place is not None
            assert child.profile
            started = e.ChildStarted(
                child=id,
                call=call,
                prompt=assignment.prompt,
                description=one_line(assignment.description or child.title, TITLE_LENGTH),
                agent=child.profile.kind,
                background=assignment.background,
                branch=child.branch if child.profile.has_worktree else None,
                machine=None if child.machine == parent.machine else child.machine,
                workspace=child.project_folder if is_elsewhere else None,
            )
            await self._journal.record(lambda state: [] if state.is_stopped else [started])
        finally:
            self._starting.discard(id)
        if self._journal.state.is_stopped:
            raise CallSuspendedError  # The end of the turn gives the call its result.

    def _require_room(self, id: str, *, is_new: bool) -> None:
        state = self._journal.state
        known = state.child(id)
        if not (is_new or known):
            raise ToolError(f"{id[:40]!r} is not a sub-agent of this session. Leave `session` out to start a new one.")
        if id in self._starting or (known and known.start.call in state.running_turn.started):
            raise ToolError("Another call is waiting for that sub-agent. Give it more work afterwards.")
        limit = MAX_RUNNING_BELOW_A_CHILD if state.parent else MAX_RUNNING
        if len(({child.id for child in state.running_children} | self._starting) - {id}) >= limit:
            raise ToolError(f"Not started: {limit} sub-agents are working already. Wait for one to finish.")
        if is_new and len(state.children) >= MAX_CHILDREN:
            raise ToolError(f"This session has had {MAX_CHILDREN} sub-agents. Give one of them more work instead.")

    async def _earlier(self, id: str) -> State:
        try:
            state = await self._state_of(id)
        except NotFoundError:
            raise ToolError("The person has deleted that sub-agent. Leave `session` out to start a new one.") from None
        if not (state.profile and set(profiles.limits_of(self._journal.state)) <= set(state.profile.allowed)):
            raise ToolError("Refused: that sub-agent has tools that the active skill does not allow. Start a new one.")
        if self._remote and state.machine != self._journal.state.machine:
            await self._remote.require_online(state.machine)
        return state

    async def _state_of(self, id: str) -> State:
        try:
            async with self._hold(id) as child:
                return child.state
        except OtherMachineError:
            assert self._remote
            return await self._remote.state(id)

    async def _new(self, id: str, assignment: Assignment, place: Place | None) -> State:
        parent = self._journal.state
        kind = await self._kinds.find(parent, assignment.agent)
        if assignment.worktree and parent.is_read_only:
            raise ToolError("Refused: nothing may change in this mode, so no worktree is made. Leave `worktree` out.")
        has_worktree = assignment.worktree or (kind.needs_worktree and not parent.is_read_only)
        profile = profiles.profile_for(parent, kind, has_worktree=has_worktree)
        title = one_line(assignment.description or assignment.prompt, TITLE_LENGTH) or kind.name
        mode, model = profiles.max_mode(parent, profile), assignment.model or await self._model_of(kind)
        limits = e.RightsLimited(mode=mode, sandbox=parent.sandbox)
        request = SessionRequest(
            id=id,
            parent=parent.id,
            workspace=(place.workspace or ".") if place else parent.workspace,
            worktree=has_worktree,
            branch_hint=title,
            model=model or parent.model,
            thinking=None if model else parent.thinking,
            mode=mode,
            sandbox=parent.sandbox,
            opening=(
                e.ProfileSet(profile=profile),
                limits,
                e.Titled(title=title, by="model"),
                *([parent.isolation] if parent.isolation else []),
            ),
        )
        if self._remote and place and place.machine != parent.machine:
            await self._remote.create(place.machine, request)
        else:
            await self._create(request)
        return await self._state_of(id)

    async def _model_of(self, kind: AgentKind) -> str | None:
        """Returns the model that a kind names, or None for its parent's.

        A word such as `haiku` stands for the latest such model of the parent's provider, if that has one.
        """
        if kind.model is None or await self._catalogue.usable(kind.model):
            return kind.model
        inventory = await self._catalogue.inventory()
        current = inventory.get(self._journal.state.model)
        if current is None or kind.model in current.ref:
            return None
        refs = [ref for ref, it in inventory.listed.items() if it.provider == current.provider and kind.model in ref]
        return max([ref for ref in refs if await self._catalogue.usable(ref)], key=_version, default=None)


def _version(ref: str) -> list[int]:
    """Returns the numbers in a model's name, without a date."""
    return [int(number) for number in re.findall(r"(?<!\d)\d{1,3}(?!\d)", ref)]
