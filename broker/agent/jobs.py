"""Starts a session's shell commands, and follows the background ones to their end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from broker.agent.checkpointing import Checkpointing
from broker.log import transcript
from broker.log.journal import Journal
from broker.permissions.confinement import Confinement
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets
from broker.state.folder import SessionFolder
from broker.state.full_output import CUT_MARKERS
from broker.state.session import State
from broker.store import Store
from broker.workspaces.programs import SessionPrograms
from tools.base.result import RESULT_BYTES
from tools.errors import ToolError
from tools.shell.output import plain
from tools.shell.process import Process

MAX_RUNNING_JOBS = 32
TOO_MANY_JOBS = f"{MAX_RUNNING_JOBS} jobs are running already. Stop one first."
NEWS_BYTES = 4000


@dataclass
class Jobs:
    journal: Journal
    store: Store
    folder: SessionFolder
    confinement: Confinement
    checkpointing: Checkpointing
    programs: SessionPrograms
    secrets: NamedSecrets

    async def launch(
        self, state: State, id: str, command: str, timeout: float | None, secrets: Sequence[str] = ()
    ) -> Process:
        """Starts a command under the sandbox of `state`, unless it was started before. All commands start here."""
        process = self.folder.process(id)
        if await process.is_due():
            wrapper = await self.confinement.command_wrapper(state, command)
            env = self.confinement.environment(state) | dict((await self.confinement.mounts(state)).environment)
            env |= self.secrets.for_command(secrets, state.project_folder)
            await process.start(
                command,
                cwd=Path(state.workspace),
                env=env,
                timeout=timeout,
                wrapper=wrapper,
                masker=self.secrets.masker,
            )
        return process

    async def follow(self, job: e.JobStarted) -> None:
        """Starts a background job if it has not started, waits for its end, and logs that."""
        by_person = job.by == "person"
        # The mode binds the agent alone.
        state = replace(self.journal.state, mode="full") if by_person and not job.skill else self.journal.state
        await self.checkpointing.before_job(job)
        # The log has masked the secrets that the person typed.
        command = self.secrets.masker.unmask(job.command) if by_person and not job.skill else job.command
        explanation = ""
        try:
            process = await self.launch(state, job.job, command, job.timeout, job.secrets)
        except (OSError, ToolError) as error:
            ended = e.JobEnded(job=job.job, outcome="not started", output=str(error), is_error=True)
        else:
            end = await process.wait(lambda text: self.journal.in_flight.output(job.job, text))
            output = await process.output(RESULT_BYTES if by_person else NEWS_BYTES)
            explanation = await self.programs.explain(state.session, output, job.command)
            output += explanation
            is_stopped = end.reason == "stopped"
            ended = e.JobEnded(job=job.job, outcome=end.outcome, output=output, is_error=end.failed, stopped=is_stopped)
        await self.checkpointing.after_job(job)
        if not by_person and (offset := await self.read_offset(job.job)):
            unread, _ = await self.folder.process(job.job).output_since(offset, NEWS_BYTES)
            ended = ended.model_copy(update={"unread": plain(unread) + explanation})
        await self.journal.append(ended)

    async def read_offset(self, job: str) -> int:
        """Returns how far the model has read a job's output. What a summary or a rewind has removed does not count."""
        state, offset = self.journal.state, 0
        started = next((each.seq for each in state.jobs if each.start.job == job), 0)
        after = max(started, state.context_from - 1)
        async for entry in transcript.read(self.store, state, after=after, types=(e.ToolResult, e.Notice)):
            match entry.event:
                case e.ToolResult(details={"job": str(read_job), "read_to": int(read_to)}) if read_job == job:
                    offset = read_to
                case e.Notice(job=ended, text=text) if ended == job and CUT_MARKERS[0] not in text:
                    _, offset = await self.folder.process(job).output_since(offset, NEWS_BYTES)
        return offset
