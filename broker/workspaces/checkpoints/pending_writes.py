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
from typing import Any

from broker.errors import StoreUnavailableError
from broker.protocol.file_change import FileChange, FileVersion
from broker.store.checkpoint_store import CheckpointStore
from broker.workspaces.checkpoints.projects import Projects
from broker.workspaces.checkpoints.repository import NoCheckpointError
from broker.workspaces.checkpoints.tracker import STORE_RETRY_SECONDS, Tracker
from broker.workspaces.checkpoints.working_files import read_file
from tools.common import durable
from tools.common.background import BackgroundTasks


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
            self._start_settling(write, is_made=None)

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
            await asyncio.wait([self._start_settling(write, is_made=False)])
            raise
        except BaseException:
            self._start_settling(write, is_made=None)
            raise
        await asyncio.wait([self._start_settling(write, is_made=True)])

    async def record(self, write: PendingWrite, change: FileChange | None = None) -> None:
        write.change = change
        note = json.dumps(asdict(write) | {"paths": sorted(write.paths)})
        await self._store.begin_write(write.id, note, write.session, [change] if change else [])

    async def wait_for(self, session: str) -> None:
        """Waits until a session's finished and interrupted writes are settled."""
        if tasks := [task for task, owner in self._settling.items() if owner == session]:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        """Leaves what is not settled to the next server."""
        await self._background.cancel()

    def _start_settling(self, write: PendingWrite, *, is_made: bool | None) -> asyncio.Task[None]:
        task = self._background.start(self._settle(write, is_made))
        self._settling[task] = write.session
        task.add_done_callback(self._settling.pop)
        return task

    async def _settle(self, write: PendingWrite, is_made: bool | None) -> None:
        if is_made is None:
            is_made = True  # In doubt the record stays, since it holds the old content.
            with suppress(NoCheckpointError):
                is_made = await self._projects.in_thread(lambda: _has_reached_the_disk(write))
        if is_made:
            await self._tracker.flush(write.places)
        self._tracker.remove_known(write.paths)
        failed = [reverse_of(write.change)] if write.change and not is_made else []
        while True:
            with suppress(StoreUnavailableError):
                return await self._store.end_write(write.id, write.session, failed)
            await asyncio.sleep(STORE_RETRY_SECONDS)


def reverse_of(change: FileChange) -> FileChange:
    """Returns the entry that cancels a recorded change which did not happen."""
    return replace(change, kind="failed", old=change.new, new=change.old)


def _has_reached_the_disk(write: PendingWrite) -> bool:
    if write.change is None:
        return True
    (path,) = map(Path, write.paths)
    file = read_file(path)
    if (file.version if file else None) == write.change.old:
        return False
    durable.sync_folder(path.parent)  # A kill may have come before this, and a power cut would then undo the write.
    return True


def _load(fields: dict[str, Any]) -> PendingWrite:
    if change := fields["change"]:
        change = FileChange(**change | {side: FileVersion(**change[side]) for side in ("old", "new") if change[side]})
    return PendingWrite(fields["session"], fields["places"], set(fields["paths"]), change, fields["id"])
