"""The object that a tool gets as its first argument. It implements every interface in `tools.base.context`."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

from broker.agent import file_views, plans, screens, secret_use
from broker.agent.approvals import denial
from broker.agent.checkpointing import Checkpointing
from broker.agent.history import History
from broker.agent.jobs import MAX_RUNNING_JOBS, TOO_MANY_JOBS, Jobs
from broker.agent.model_client import ModelClient
from broker.agent.proposal import visible
from broker.log.journal import Journal
from broker.models.exchange import ModelError
from broker.permissions import isolation
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.protocol import events as e
from broker.secrets.streams import MaskedText
from broker.state.folder import SessionFolder
from broker.state.session import State
from tools.agents.tool import Assignment, Delegation
from tools.ask import NOBODY_ALLOWS
from tools.base.context import Access, Artifacts, HostSecrets, ModelQuestions, Person, Programs, Steps
from tools.base.result import Artifact, FileView, Result
from tools.base.tool import Arguments, Tool
from tools.errors import CallSuspendedError, ToolError
from tools.files.context import FileChanges
from tools.memory.context import AgentMemory, MemoryContext
from tools.planning import Planning, Todo
from tools.schedule import Scheduling
from tools.shell.context import JobInfo, Processes
from tools.shell.process import Process
from tools.skills.active import ActiveSkill
from tools.skills.context import SkillContext
from tools.skills.library import SkillLibrary
from tools.terminal.context import AgentTerminals, TerminalContext

Delegate = Callable[[str, Assignment], Awaitable[Result]]
Confirm = Callable[[str, Sequence[str]], Awaitable[None]]
"""Has the person allow a text, which comes with notes. Raises ToolError if they deny it."""
ScheduleCall = Callable[[State, str, Arguments, Confirm], Awaitable[Result]]
RunStep = Callable[[str, Arguments], Awaitable[Result]]


class CallContext(
    Steps,
    Processes,
    FileChanges,
    SkillContext,
    MemoryContext,
    Artifacts,
    Programs,
    TerminalContext,
    Person,
    ModelQuestions,
    Planning,
    Delegation,
    Scheduling,
):
    def __init__(
        self,
        call: str,
        screen: str | None,
        run_step: RunStep,
        *,
        journal: Journal,
        folder: SessionFolder,
        history: History,
        models: ModelClient,
        jobs: Jobs,
        checkpointing: Checkpointing,
        confinement: Confinement,
        skills: SkillLibrary,
        memory: AgentMemory,
        terminals: AgentTerminals,
        tools: Mapping[str, Tool],
        delegate: Delegate,
        schedule: ScheduleCall,
    ) -> None:
        self.call = call
        self.session = journal.state.id
        self.folder = folder.path
        self.workspace = Path(journal.state.workspace)
        self.skills = skills
        self.memory = memory
        self.terminals = terminals
        self._screen = screen
        self._run_step = run_step
        self._journal = journal
        self._folder = folder
        self._history = history
        self._models = models
        self._jobs = jobs
        self._checkpointing = checkpointing
        self._confinement = confinement
        self._tools = tools
        self._delegate = delegate
        self._schedule = schedule
        self._questions_asked = 0
        self._progress = MaskedText(journal.masker)
        self._admitted_under = journal.state.restrictions
        self._paths = PathPolicy(journal.state, confinement)

    def progress(self, text: str) -> None:
        self._journal.in_flight.output(self.call, self._progress.feed(text) + self._progress.release())

    @property
    def secrets(self) -> HostSecrets:
        secrets = self._confinement.named_secrets
        return isolation.WithheldSecrets(secrets) if self._journal.state.lacks("secrets") else secrets

    async def step(self, tool: str, arguments: Arguments) -> Result:
        return await self._run_step(tool, arguments)

    # Files

    def check_path(self, path: str, access: Access) -> Path:
        if self._paths.state.restrictions != self._journal.state.restrictions:
            self._paths = PathPolicy(self._journal.state, self._confinement)
        return self._paths.check_for_tool(path, access)

    async def views_of(self, location: Path) -> Sequence[FileView]:
        return await file_views.views_of(self._history, self._journal.state, await self._models.model(), location)

    def undoable(
        self, location: Path, old: bytes | None, new: bytes, *, is_executable: bool
    ) -> AbstractAsyncContextManager[bool]:
        return self._checkpointing.around_write(location, old, new, is_executable=is_executable)

    async def save_artifact(self, name: str, data: bytes, media_type: str) -> Artifact:
        if media_type.startswith("text/") and (masker := self.secrets.masker):  # The whole of a result that was cut.
            data = (await asyncio.to_thread(masker.mask, data.decode(errors="replace"))).encode()
        return await self._folder.save(name, data, media_type)

    def locate(self, artifact: Artifact) -> Path:
        return self._folder.artifacts / artifact.name

    # Processes

    @property
    def jobs(self) -> Sequence[JobInfo]:
        return [JobInfo(job.start.job, job.start.command, job.outcome) for job in self._journal.state.jobs]

    async def confine(self, command: Sequence[str], *, read_only: bool = False) -> list[str]:
        return [*await self._confinement.wrapper(self._journal.state, read_only=read_only), *command]

    def environment(self) -> dict[str, str]:
        return self._confinement.environment(self._journal.state)

    @property
    def is_steered(self) -> bool:
        return self._journal.state.is_steered

    async def read_offset(self, job: str) -> int:
        return await self._jobs.read_offset(job)

    def process(self, id: str) -> Process:
        return self._folder.process(id)

    async def start_process(self, command: str, timeout: float | None, secrets: Sequence[str] = ()) -> Process:
        return await self._jobs.launch(self._journal.state, self.call, command, timeout, secrets)

    async def start_job(self, command: str, timeout: float | None, secrets: Sequence[str] = ()) -> JobInfo:
        def start(state: State) -> list[e.StoredEvent]:
            if any(job.start.job == self.call for job in state.jobs):
                return []
            if len(state.running_jobs) >= MAX_RUNNING_JOBS:
                raise ToolError(TOO_MANY_JOBS)
            if state.restrictions != self._admitted_under:
                raise ToolError("Not run: the mode or the sandbox has just changed. Send the call again.")
            return [e.JobStarted(job=self.call, command=command, by="agent", timeout=timeout, secrets=tuple(secrets))]

        await self._journal.record(start)
        return JobInfo(self.call, command)

    # Skills

    @property
    def tool_names(self) -> Collection[str]:
        return list(self._tools)

    async def activate(self, skill: ActiveSkill) -> None:
        loaded = e.SkillLoaded(call=self.call, skill=skill)
        await self._journal.record(lambda state: [loaded] if state.turn and skill not in state.skills else [])

    # Sub-agents

    async def delegate(self, assignment: Assignment) -> Result:
        return await self._delegate(self.call, assignment)

    # Schedules

    async def schedule(self, arguments: Arguments) -> Result:
        return await self._schedule(self._journal.state, self.call, arguments, partial(self._confirm, "schedule"))

    async def _confirm(self, tool: str, text: str, notes: Sequence[str]) -> None:
        """Asks for an approval that no mode or rule gives. An answer holds only for the text that was shown."""
        id = f"{self.call}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        approval = e.Approval(tool=tool, form="text", notes=tuple(notes), takes_rule=False)
        fields = {"kind": "approval", "text": visible(text), "choices": ("allow", "deny"), "approval": approval}
        answer = await self._answer_to(id, **fields)
        if answer == "deny":
            raise denial(self._journal.state.running_turn, id)
        if answer != "allow":
            raise ToolError("Not done: the mode or the sandbox has just changed. Send the call again.")

    # The person and the model

    @property
    def interruptions(self) -> int:
        return self._journal.state.interruptions

    async def ask(self, text: str, choices: Sequence[str] = ()) -> str:
        answer = await self._answer_to(kind="ask", text=text, choices=tuple(choices))
        # The person may have taken over the call's screen, to look before they answered.
        await self.wait_for_screen()
        return answer

    async def propose_plan(self, text: str) -> bool:
        mode = plans.mode_after_approval(self._journal.state, self._confinement.permissions.defaults.mode)
        return await self._answer_to(kind="plan", text=text, choices=("allow", "deny"), mode=mode) == "allow"

    async def set_todos(self, items: Sequence[Todo]) -> None:
        changed = e.TodosSet(items=tuple(items))
        await self._journal.record(lambda state: [] if state.agenda.todos == changed.items else [changed])

    async def ask_for_secret(self, name: str, reason: str) -> bool:
        isolation.require_secrets(self._journal.state)
        secrets = self._confinement.named_secrets
        request = secret_use.request_for(secrets, name)
        answer = await self._answer_to(kind="secret", text=reason, secret=request)
        return answer == "allow" and secrets.find(name) is not None

    async def wait_for_screen(self) -> None:
        await screens.wait_for(self._journal, self.call, self._screen)

    async def hand_over(self, screen: str, reason: str) -> bool:
        return await self._answer_to(kind="takeover", text=reason, screen=screen) == "allow"

    async def consult(self, instructions: str, text: str) -> str:
        answer = await self._models.consult("tool", instructions, text, max_tokens=8000)
        if isinstance(answer, ModelError):
            raise ToolError(answer.message)
        return answer

    def _can_suspend(self) -> bool:
        """Says whether the call may end while it waits for the person, and be run again for the answer."""
        calls = (call for call in self._journal.state.running_turn.calls if call.id == self.call)
        traits = [self._tools[call.name].traits_of(call.arguments) for call in calls if call.name in self._tools]
        return any(each.reattaches and each.access == "read" and not each.screen for each in traits)

    async def _answer_to(self, id: str | None = None, /, **fields: Any) -> str:
        # The id is the same each time the call runs, so after a restart it finds its question, or its answer.
        self._questions_asked += 1
        id = id or f"{self.call}-{self._questions_asked}"
        question = e.Question(question=id, call=self.call, suspends=self._can_suspend(), **fields)

        def put(state: State) -> list[e.StoredEvent]:
            turn = state.turn
            unasked = turn and id not in turn.answers and all(each.question != id for each in turn.questions)
            return [question] if turn and unasked and not turn.aborting else []

        await self._journal.record(put)
        if self.call in self._journal.state.suspended_calls:
            raise CallSuspendedError
        await self._journal.until(lambda state: state.turn and id in state.turn.answers)
        turn = self._journal.state.running_turn
        if turn.reasons.get(id) == NOBODY_ALLOWS:  # The tool would report that the person declined.
            raise denial(turn, id)
        return turn.answers[id]
