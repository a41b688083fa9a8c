"""Runs the shell lines of a `/name` before the model is asked, and lets its `allowed-tools` apply."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from broker.agent import inbox
from broker.agent.hooks import Hooks
from broker.agent.jobs import MAX_RUNNING_JOBS
from broker.agent.trust_gate import TrustGate
from broker.log.journal import Journal
from broker.permissions import policy
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.protocol import events as e
from broker.setup.skills import trust_item
from broker.state.folder import SessionFolder, job_id_for
from broker.state.session import State
from tools.errors import ToolError
from tools.extensions.tool_set import ToolSet
from tools.skills import commands
from tools.skills.active import ActiveSkill

LINE_SECONDS = 60
NOT_TRUSTED = "They come from the repository, and are not trusted, so they are left out."
NOT_ALLOWED = "They may not run unasked here, so they are left to the agent."


@dataclass
class SkillPreparation:
    journal: Journal
    folder: SessionFolder
    tools: ToolSet
    confinement: Confinement
    trust: TrustGate
    hooks: Hooks

    async def before(self, step: Callable[[], Awaitable[None]]) -> None:
        """Runs a step of a turn, unless a skill has to be prepared first."""
        state = self.journal.state
        for seq, skill in state.running_turn.unprepared:
            if skill.shell_lines or (state.mode in ("ask", "edits") and not state.parent):
                await self._prepare(seq, skill)
                return
        await step()

    async def _prepare(self, seq: int, skill: ActiveSkill) -> None:
        if skill.source == "workspace":
            paths = PathPolicy(self.journal.state, self.confinement)
            item = await asyncio.to_thread(trust_item, paths, skill.name, skill.shell_lines, skill.approves)
            if item and not await self.trust.ask([item]):
                return
            if not (item and self.trust.trust.is_trusted(self.journal.state, item)):
                refused = e.SkillPrepared(name=skill.name, not_run=skill.shell_lines, reason=NOT_TRUSTED)
                await self.journal.append(refused)
                return
        # A sub-agent's messages are written by a model, which approves nothing.
        approved = () if self.journal.state.parent else skill.approves
        not_run = []
        for index, line in enumerate(skill.shell_lines):
            command = commands.with_arguments(line, skill.arguments or "", skill.words)
            job = job_id_for(f"{self.journal.state.id} {seq} {index}")
            if index >= commands.MAX_SHELL_LINES or not await self._run(job, command, skill.name, approved):
                not_run.append(commands.filled_in(line, skill.arguments or "", skill.words, appends=False))
        reason = NOT_ALLOWED if not_run else ""
        prepared = e.SkillPrepared(name=skill.name, approved=approved, not_run=tuple(not_run), reason=reason)
        await self.journal.record(lambda state: [*inbox.notices(state), prepared])

    async def _run(self, job: str, command: str, name: str, approved: tuple[str, ...]) -> bool:
        """Runs a line as a job, at most once, and waits for its end. Returns False if it may not run unasked."""
        while not any(each.start.job == job for each in self.journal.state.jobs):
            checked = self.journal.state
            if not await self._may_run(checked, job, command, approved):
                return False
            await self.folder.process(job).prepare()
            started = e.JobStarted(job=job, command=command, by="person", timeout=LINE_SECONDS, skill=name)
            await self._start(started, checked)
        try:
            await self.journal.until(lambda state: all(each.start.job != job for each in state.running_jobs))
        except asyncio.CancelledError:
            if self.journal.state.turn and self.journal.state.turn.aborting:
                await self.folder.process(job).stop()
            raise
        return True

    async def _start(self, started: e.JobStarted, checked: State) -> None:
        await self.journal.record(lambda state: [started] if state.restrictions == checked.restrictions else [])

    async def _may_run(self, state: State, job: str, command: str, approved: tuple[str, ...]) -> bool:
        if (bash := self.tools.get("bash")) is None or len(state.running_jobs) >= MAX_RUNNING_JOBS:
            return False
        state = replace(state, turn=replace(state.running_turn, approved=approved))
        try:
            call = (state, self.confinement, bash, bash.validate({"command": command}))
            if await policy.needs_approval(*call) or await policy.reason_to_ask(*call):
                return False
            given, doubt = await self.hooks.before_call(job, bash, call[-1])
            # A line that a hook has changed is left to the agent, whose call is then checked as changed.
            return given == call[-1] and not doubt
        except ToolError:
            return False
