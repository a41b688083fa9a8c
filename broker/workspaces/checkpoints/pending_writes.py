"""Keeps the record of changes true when a crash or an abort interrupts a write.

A change is recorded before it is made, and a note stays in the database until the write is settled: a change that was
not made is cancelled, and one that was made is in a checkpoint, so that no later one takes it for a command's.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from broker.errors import StoreUnavailableError
from broker.protocol.file_change import FileChange, FileVersion
from broker.store.checkpoint_store import CheckpointStore
from broker.workspaces.checkpoints.projects import Projects
from broker.workspaces.checkpoints.repository import NoCheckpointError
from broker.workspaces.checkpoints.tracker import STORE_RETRY_SECONDS, Tracker
from broker.workspaces.checkpoints.working_files import read_file
from tools.common import durable
from tools.common.background import BackgroundTasks

Outcome = Literal["done", "failed", "interrupted"]


@dataclass
class PendingWrite:
    session: str
    places: list[str]
    """Files or folders that hold all of the paths."""
    paths: set[str]
    change: FileChange | None = None
    """A tool's change of the one path. An undo has none, since the next server finishes it."""
    id: str = field(default_factory=lambda: os.urandom(8).hex())


class PendingWrites:
    def __init__(self, projects: Projects, tracker: Tracker, store: CheckpointStore) -> None:
        self._projects = projects
        self._tracker = tracker
        self._store = store
        self._background = BackgroundTasks()
        self._settling: dict[asyncio.Task[None], str] = {}
        """Each task with its session."""

    async def resume(self) -> None:
        """Starts to settle the writes that an earlier server left. It must come before the first checkpoint."""
        for write in map(_load, await self._store.pending_writes()):
            self._tracker.add_known(write.paths)
            self._start_settling(write, "interrupted")

    @asynccontextmanager
    async def making(self, session: str, places: Collection[str], paths: set[str]) -> AsyncIterator[PendingWrite]:
        """Wraps a session's write, whose paths go to no writer. The block calls `record` before it writes."""
        await self.wait_for(session)
        await self._tracker.flush(places)
        write = PendingWrite(session, list(places), paths)
        self._tracker.add_known(paths)
        try:
            yield write
        except Exception:
            await asyncio.wait([self._start_settling(write, "failed")])
            raise
        except BaseException:
            self._start_settling(write, "interrupted")
            raise
        await asyncio.wait([self._start_settling(write, "done")])

    async def record(self, write: PendingWrite, change: FileChange | None = None) -> None:
        write.change = change
        note = json.dumps(asdict(write) | {"paths": sorted(write.paths)})
        await self._store.begin_write(write.id, note, write.session, [change] if change else [])

    async def wait_for(self, session: str, *, gives_up: bool = False) -> None:
        """Waits until a session's finished and interrupted writes are settled.

        With `gives_up`, it raises StoreUnavailableError instead of waiting for the database.
        """
        tasks = {task for task, owner in self._settling.items() if owner == session}
        while tasks:
            _, tasks = await asyncio.wait(tasks, timeout=STORE_RETRY_SECONDS)
            if tasks and gives_up and self._tracker.store_problem:
                raise StoreUnavailableError(self._tracker.store_problem)

    async def close(self) -> None:
        """Leaves what is not settled to the next server."""
        await self._background.cancel()

    def _start_settling(self, write: PendingWrite, outcome: Outcome) -> asyncio.Task[None]:
        task = self._background.start(self._settle(write, outcome))
        self._settling[task] = write.session
        task.add_done_callback(self._settling.pop)
        return task

    async def _settle(self, write: PendingWrite, outcome: Outcome) -> None:
        is_made = outcome != "failed"  # In doubt an interrupted write's record stays, since it holds the old content.
        if outcome != "done" and (change := write.change):
            with suppress(NoCheckpointError):
                is_made = await self._projects.in_thread(lambda: _is_made(write, change, outcome))
        if is_made:
            await self._tracker.flush(write.places)
        self._tracker.remove_known(write.paths)
        failed = [reverse_of(write.change)] if write.change and not is_made else []
        while True:
            try:
                await self._store.end_write(write.id, write.session, failed)
            except StoreUnavailableError as error:
                self._tracker.store_problem = error.message
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                self._tracker.store_problem = None
                return


def reverse_of(change: FileChange) -> FileChange:
    """Returns the entry that cancels a recorded change which did not happen."""
    return replace(change, kind="failed", old=change.new, new=change.old)


def _is_made(write: PendingWrite, change: FileChange, outcome: Outcome) -> bool:
    """Asks the disk. A write can fail after its rename, and the person can save the file after a kill."""
    (path,) = map(Path, write.paths)
    found = file.version if (file := read_file(path)) else None
    if outcome == "failed":
        return found == change.new
    if found == change.old:
        return False
    durable.sync_folder(path.parent)  # A kill may have come before this, and a power cut would then undo the write.
    return True


def _load(fields: dict[str, Any]) -> PendingWrite:
    if change := fields["change"]:
        change = FileChange(**change | {side: FileVersion(**change[side]) for side in ("old", "new") if change[side]})
    return PendingWrite(fields["session"], fields["places"], set(fields["paths"]), change, fields["id"])
