"""Records file changes around calls, jobs and turns. A failed checkpoint leaves a note, and never fails a turn."""

import asyncio
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from broker.errors import RequestError
from broker.protocol import events as e
from broker.protocol.file_change import PLAIN, PROGRAM, FileChange, FileVersion
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.store import Store
from broker.store.records import OLD_CHECKPOINTS
from broker.workspaces.checkpoints import migration
from broker.workspaces.checkpoints.authors import COMMAND_CHARACTERS, WorkspaceWriter, WriterKind
from broker.workspaces.checkpoints.packing import Packer
from broker.workspaces.checkpoints.pending_writes import PendingWrite, PendingWrites
from broker.workspaces.checkpoints.projects import TURNED_OFF, Projects
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError
from broker.workspaces.checkpoints.tracker import Tracker
from tools.common.background import BackgroundTasks

log = logging.getLogger(__name__)

RESTORED = "The home was restored from a backup that was made while a command ran, so its changes are not known."
DISCARDED = "The checkpoints of earlier turns were deleted in Settings, to free space."
AFTER_A_TOOL = "tool"
"""The id of the writer that follows a call which ran no command. A program that it clicked in may save later."""


class Checkpoints:
    def __init__(self, home: Path, store: Store, *, is_on: bool = True) -> None:
        self.is_on = is_on
        self.projects = Projects(home, store.checkpoints)
        self.packer = Packer(self.projects, store.checkpoints)
        self.tracker = Tracker(self.projects, store.checkpoints, self.packer.schedule)
        self.writes = PendingWrites(self.projects, self.tracker, store.checkpoints)
        self._store = store
        self._background = BackgroundTasks()
        self._starting: dict[asyncio.Task[None], str] = {}
        """The tasks that change a turn's writers in the background, each with its session."""
        self._unmigrated: dict[str, int] = {}
        self._migrations: dict[str, asyncio.Task[None]] = {}
        self._migrating: asyncio.Task[None] | None = None
        self._is_restored = False

    async def resume(self, sessions: Collection[str], *, is_restored: bool) -> None:
        """Restores the writers of the sessions that continue after a restart, and starts migration and packing."""
        self._is_restored = is_restored
        for record in await self._store.checkpoints.workspace_records_with_writers():
            writers = [WorkspaceWriter(**fields) for fields in json.loads(record.writers)]
            continuing = [each for each in writers if each.session in sessions and self.is_on and not is_restored]
            self.tracker.resume([await self._with_end_time(writer) for writer in continuing])
            if not continuing:
                gaps = [(each.session, FileChange(each.seq, "gap", note=RESTORED)) for each in writers if is_restored]
                await self._store.checkpoints.save_checkpoint(replace(record, writers="[]"), gaps)
        await self.writes.resume()
        for project in await self._store.checkpoints.unused_projects():
            self.packer.schedule(project, has_garbage=True)
        self._unmigrated = await self._store.records_of_own_sessions(OLD_CHECKPOINTS) if self.is_on else {}
        if self._unmigrated:
            self._migrating = asyncio.create_task(self._migrate_all())

    async def close(self) -> None:
        if self._migrating:
            self._migrating.cancel()
        await self.writes.close()
        await self.packer.close()
        await self.tracker.close()
        await self._background.done()
        await self.tracker.close()
        self.projects.close()

    # While a session works

    def on_event(self, state: State, event: e.StoredEvent) -> None:
        """Starts the checkpoints that an event calls for, in the background so that the model is asked meanwhile."""
        if not (self.is_on and state.turn):
            return
        if isinstance(event, e.UserMessage | e.TurnStarted):
            task = self._background.start(self._begin_turn(state))
            self._starting[task] = state.id
            task.add_done_callback(self._starting.pop)
        elif isinstance(event, e.Question | e.Paused | e.ScreenAwaited):  # What changes now is the person's.
            idle = [each for each in self.tracker.writers_of(state.id) if each.id == AFTER_A_TOOL]
            self._background.start(self.tracker.stop(idle))

    async def before_writer(self, state: State, kind: WriterKind, id: str, command: str = "") -> None:
        """Records the files before a call or a job starts to change them."""
        if self.is_on:
            await self._wait_for_record(state.id)
            await self.tracker.start(_writer(state, kind, id, command))

    async def after_writer(self, state: State, kind: WriterKind, id: str) -> None:
        """Records what a call or a job has changed. What a call leaves running is watched until the turn ends."""
        if ended := [each for each in self.tracker.writers_of(state.id) if (each.kind, each.id) == (kind, id)]:
            await self.tracker.stop(ended, successor=await self._successor(state, id) if kind == "call" else None)

    async def after_turn(self, state: State) -> None:
        await self._wait_for_record(state.id)
        if starting := [task for task, session in self._starting.items() if session == state.id]:
            await asyncio.wait(starting)  # Or a writer that they add would outlive the turn.
        await self.tracker.stop([each for each in self.tracker.writers_of(state.id) if each.kind in ("call", "turn")])

    @asynccontextmanager
    async def recording(
        self, state: State, location: Path, old: bytes | None, new: bytes, *, is_executable: bool
    ) -> AsyncIterator[bool]:
        """Records a tool's change of one file before the block makes it. Yields whether the old content is stored."""
        async with self.writes.making(state.id, [str(location)], {str(location)}) as write:
            yield await self._record(state, write, location, old, new, PROGRAM if is_executable else PLAIN)

    async def forget(self, session: str, workspace: str | None = None) -> None:
        """Stops watching for a session's changes. With its workspace, it also frees what a deleted session held."""
        await self.tracker.stop(self.tracker.writers_of(session))
        if workspace and (record := await self._store.checkpoints.workspace_record(workspace)):
            self.packer.schedule(record.project, has_garbage=True)

    async def discard(self, session: str) -> None:
        """Gives up an idle session's record of changes, and with it the contents that only that record needs."""
        await self._wait_for_record(session)
        await self._store.space.replace_changes_with_gaps(session, DISCARDED)

    # Reading what was recorded

    async def changes(self, state: State, *, since: int = 0) -> list[FileChange]:
        """Returns the session's changes from a seq on, oldest first, including those of commands that still run."""
        if not self.is_on:
            raise NoCheckpointError(TURNED_OFF)
        await self._wait_for_migration(state.id)
        await self.writes.wait_for(state.id, gives_up=True)
        if self.tracker.writers_of(state.id):
            await self.tracker.flush([state.workspace])
        return await self._store.checkpoints.file_changes(state.id, since=since)

    async def contents(self, state: State, *blobs: str | None) -> list[bytes | None]:
        """Reads files' contents by their ids. Raises NoCheckpointError."""
        async with self.repository(state) as repo:
            return await self.projects.in_thread(lambda: [repo.blob(blob) if blob else None for blob in blobs])

    @asynccontextmanager
    async def repository(self, state: State) -> AsyncIterator[CheckpointRepo]:
        async with self.projects.open(await self.projects.record_of(state.workspace)) as repo:
            yield repo

    async def _begin_turn(self, state: State) -> None:
        record = await self._store.checkpoints.workspace_record(state.workspace)
        if not state.is_read_only and not (record and record.checkpoint):
            self.tracker.warm_up(state.workspace)
        ids = {writer.id for writer in self.tracker.writers_of(state.id) if writer.kind == "turn"}
        if _has_jobs(state):
            ids.add("")
        elif any(writer.kind == "job" for writer in self.tracker.writers_of(state.id)):  # It runs in a terminal.
            ids.add(AFTER_A_TOOL)
        for id in ids:
            await self.tracker.start(_writer(state, "turn", id))

    async def _record(
        self, state: State, write: PendingWrite, location: Path, old: bytes | None, new: bytes, mode: str
    ) -> bool:
        if not (self.is_on and state.turn):
            return False
        await self._wait_for_migration(state.id)
        seq, path = state.turn.begun_in, str(location).removeprefix(os.path.join(state.workspace, ""))
        try:
            record = await self.projects.record_of(state.workspace)
            async with self.projects.open(record) as repo:
                versions = await self.projects.in_thread(
                    lambda: [None if each is None else FileVersion(mode, repo.add_blob(each)) for each in (old, new)]
                )
                await self.writes.record(write, FileChange(seq, "tool", path, versions[0], versions[1]))
        except NoCheckpointError as error:
            await self._store.checkpoints.add_file_changes(state.id, [FileChange(seq, "gap", note=error.message)])
            return False
        self.packer.schedule(record.project)
        return True

    async def _successor(self, state: State, call: str) -> WorkspaceWriter | None:
        """Returns a writer for whatever a call may have left running, or None if it left nothing."""
        if state.turn is None:
            return None
        process = SessionFolder(self.projects.home, state.id).process(call)
        if _has_jobs(state) or await process.is_alive():
            return _writer(state, "turn", "")
        return None if await process.has_started() else _writer(state, "turn", AFTER_A_TOOL)

    async def _with_end_time(self, writer: WorkspaceWriter) -> WorkspaceWriter:
        if writer.kind == "turn":
            return writer
        return replace(
            writer, until=await SessionFolder(self.projects.home, writer.session).process(writer.id).ended_at()
        )

    async def _wait_for_record(self, session: str) -> None:
        """Waits until the session's record of changes is up to date."""
        await self._wait_for_migration(session)
        await self.writes.wait_for(session)

    async def _migrate_all(self) -> None:
        for id in list(self._unmigrated):
            await self._wait_for_migration(id)

    async def _wait_for_migration(self, session: str) -> None:
        if session in self._unmigrated:
            if session not in self._migrations:
                self._migrations[session] = self._background.start(self._migrate(session))
            await asyncio.wait([self._migrations[session]])

    async def _migrate(self, id: str) -> None:
        try:
            if session := await self._store.session(id):
                is_running = session.status != "idle" and not self._is_restored
                if is_running:
                    await self.tracker.checkpoint(session.workspace)
                await migration.migrate(
                    self.projects, self._store, session, self._unmigrated[id], is_running=is_running
                )
                if record := await self._store.checkpoints.workspace_record(session.workspace):
                    self.packer.schedule(record.project)
            await self._store.delete_record(OLD_CHECKPOINTS, id)
        except RequestError as error:  # The old checkpoints stay, and the next start tries again.
            log.warning("The checkpoints of session %s could not be moved: %s", id, error.message)
        finally:
            self._unmigrated.pop(id, None)
            del self._migrations[id]


def _writer(state: State, kind: WriterKind, id: str, command: str = "") -> WorkspaceWriter:
    started = next((job.seq for job in state.jobs if job.start.job == id and kind != "call"), state.seq)
    seq = state.turn.begun_in if state.turn and state.turn.begun_in <= started else started
    return WorkspaceWriter(kind, id, state.id, state.workspace, seq, time.time(), command[:COMMAND_CHARACTERS])


def _has_jobs(state: State) -> bool:
    return any(job.start.by == "agent" or job.start.skill for job in state.running_jobs)
