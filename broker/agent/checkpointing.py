"""Takes checkpoints before and after the calls and jobs of a session, and shows the wait if it is long."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from broker.log.journal import Journal
from broker.protocol import events as e
from broker.workspaces.checkpoints.authors import WriterKind
from broker.workspaces.checkpoints.service import Checkpoints
from tools.base.tool import Arguments, Tool

NOTICEABLE_SECONDS = 0.5
WHY = "Copying the workspace's files, so that changes can be undone"


@dataclass
class Checkpointing:
    journal: Journal
    checkpoints: Checkpoints

    async def before_call(self, call: str, tool: Tool, arguments: Arguments) -> None:
        traits = tool.traits_of(arguments)
        if traits.access == "write" and traits.changes_files == "any":
            async with self._showing_the_wait():
                await self.checkpoints.before_writer(
                    self.journal.state, "call", call, str(arguments.get("command", ""))
                )

    async def before_hooks(self, process: str, label: str) -> None:
        """Takes a checkpoint before hooks run, as `before_call` does for a command. `after_call` ends it."""
        async with self._showing_the_wait():
            await self.checkpoints.before_writer(self.journal.state, "call", process, label)

    async def after_call(self, call: str) -> None:
        async with self._showing_the_wait():
            await self.checkpoints.after_writer(self.journal.state, "call", call)

    async def after_turn(self) -> None:
        async with self._showing_the_wait():
            await self.checkpoints.after_turn(self.journal.state)

    async def before_job(self, job: e.JobStarted) -> None:
        await self.checkpoints.before_writer(self.journal.state, _kind(job), job.job, job.command)

    async def after_job(self, job: e.JobStarted) -> None:
        await self.checkpoints.after_writer(self.journal.state, _kind(job), job.job)

    @asynccontextmanager
    async def around_write(
        self, location: Path, old: bytes | None, new: bytes, *, is_executable: bool
    ) -> AsyncIterator[bool]:
        """Records the change that the block makes to one file. Yields whether undo holds the old content."""
        recording = self.checkpoints.recording(self.journal.state, location, old, new, is_executable=is_executable)
        async with self._showing_the_wait(), recording as is_held:
            yield is_held

    @asynccontextmanager
    async def _showing_the_wait(self) -> AsyncIterator[None]:
        """Shows what the session waits for, once the block has taken long enough to notice."""
        in_flight = self.journal.in_flight

        async def show() -> None:
            await asyncio.sleep(NOTICEABLE_SECONDS)
            try:
                while True:
                    problem = self.checkpoints.tracker.store_problem
                    in_flight.show(e.Activity(kind="storage" if problem else "checkpoint", reason=problem or WHY))
                    await asyncio.sleep(NOTICEABLE_SECONDS)
            finally:
                in_flight.show(None)

        showing = asyncio.create_task(show())
        try:
            yield
        finally:
            showing.cancel()


def _kind(job: e.JobStarted) -> WriterKind:
    return "job" if job.by == "agent" or job.skill else "person"
