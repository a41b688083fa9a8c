"""Makes the folder that a new session starts in: an empty one, or a clone.

A clone grows under a hidden name and is renamed when it is whole. A note in the home names that hidden folder, so that
the next server removes what a killed one has left.
"""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from broker.errors import ConflictError, NotFoundError, RequestError
from broker.state.folder import new_id
from broker.workspaces import clone
from broker.workspaces.checkpoints.tracker import Tracker
from tools.common import durable
from tools.common.git import GitError
from tools.common.text import valid

NOTES = "clones"
MAX_RUNNING = 4
MAX_REMEMBERED = 50
UNKNOWN = "This clone is not known. If the server has restarted, it was stopped and removed."


@dataclass
class CloneStatus:
    id: str
    workspace: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    message: str = "Connecting"
    """The progress, or why it failed."""


@dataclass(frozen=True)
class _Clone:
    address: str
    status: CloneStatus
    task: asyncio.Task[None]


class NewFolders:
    """Takes paths that are absolute, start with `~`, or are relative to the default workspace."""

    def __init__(self, home: Path, default_workspace: Path, tracker: Tracker) -> None:
        self._home = home
        self._base = default_workspace
        self._tracker = tracker
        self._clones: dict[str, _Clone] = {}
        self._ending: set[str] = set()
        """The clones that are being renamed or removed, which must not be interrupted."""

    async def create(self, typed: str) -> str:
        """Makes a folder with its parents, and returns its real path. Raises RequestError."""

        def create() -> str:
            folder = self._free_folder(typed)
            try:
                durable.make_folders(folder, mode=0o777)
            except OSError as error:
                raise RequestError("bad_workspace", f"The folder cannot be made: {error.strerror}.") from None
            return valid(str(folder))

        return await asyncio.to_thread(create)

    async def start_clone(self, address: str, typed: str) -> CloneStatus:
        """Starts a clone in the background. Asking again for one that is running returns that. Raises RequestError."""
        address = await asyncio.to_thread(clone.checked_address, address)
        folder = await asyncio.to_thread(self._free_folder, typed)
        if not await asyncio.to_thread(os.path.isdir, folder.parent):
            raise RequestError("bad_workspace", f"There is no folder {folder.parent} to put the clone in.")
        running = [each for each in self._clones.values() if each.status.state == "running"]
        if same := next((each for each in running if each.status.workspace == valid(str(folder))), None):
            if same.address != address:
                raise ConflictError("exists", "Another repository is being cloned into this folder.")
            return same.status
        if len(running) >= MAX_RUNNING:
            raise ConflictError("too_many_jobs", f"{MAX_RUNNING} clones are running. Wait for one to end.")
        status = CloneStatus(new_id(16), valid(str(folder)))
        self._clones[status.id] = _Clone(address, status, asyncio.create_task(self._clone(address, folder, status)))
        for id in [id for id, each in self._clones.items() if each.task.done()][:-MAX_REMEMBERED]:
            del self._clones[id]
            self._ending.discard(id)
        return status

    def clone_status(self, id: str) -> CloneStatus:
        if id not in self._clones:
            raise NotFoundError(UNKNOWN)
        return self._clones[id].status

    async def cancel_clone(self, id: str) -> CloneStatus:
        """Stops a clone that is running, and returns once its files are gone."""
        status, task = self.clone_status(id), self._clones[id].task
        if not (task.cancelling() or id in self._ending):
            task.cancel()
        await asyncio.wait([task])
        if status.state == "running":
            status.state, status.message = "cancelled", "The clone was cancelled."
        return status

    async def clean_up(self) -> None:
        """Removes the unfinished clones of an earlier server."""
        for note in await asyncio.to_thread(lambda: list((self._home / NOTES).glob("*"))):
            await asyncio.to_thread(_remove, note)

    async def close(self) -> None:
        await asyncio.gather(*map(self.cancel_clone, self._clones))

    def _free_folder(self, typed: str) -> Path:
        if not typed.strip() or "\0" in typed:
            raise RequestError("bad_workspace", "Give the folder a name.")
        folder = Path(os.path.realpath(self._base / os.path.expanduser(typed.strip())))
        home, base = (Path(os.path.realpath(each)) for each in (self._home, self._base))
        if folder.is_relative_to(home) and not (home in base.parents and base in folder.parents):
            raise RequestError("bad_workspace", "That place belongs to Moorage's own data. Choose another.")
        with suppress(OSError):
            if not os.listdir(folder):
                return folder
        if os.path.lexists(folder):
            raise ConflictError("exists", f"{folder} exists already. Choose another name.")
        return folder

    async def _clone(self, address: str, folder: Path, status: CloneStatus) -> None:
        draft, note = folder.with_name(durable.new_temp_name()), self._home / NOTES / status.id
        # It is the person's work, also inside the folder of a session that is running a command.
        async with self._tracker.known_write([str(folder)]) as written:
            written.update([f"{draft}/", f"{folder}/", str(draft), str(folder)])
            try:
                try:
                    await asyncio.to_thread(durable.write, note, os.fsencode(draft))
                    await clone.clone(address, draft, lambda line: setattr(status, "message", line))
                finally:
                    self._ending.add(status.id)
                await asyncio.to_thread(_publish, draft, folder)
                failure = None
            except GitError as error:
                failure = str(error)
            except OSError as error:
                failure = f"The clone failed: {error.strerror}."
            finally:
                await asyncio.to_thread(_remove, note)
        status.state, status.message = ("done", "Done") if failure is None else ("failed", valid(failure))


def _publish(draft: Path, folder: Path) -> None:
    durable.sync_tree(draft)
    os.rename(draft, folder)  # It replaces nothing but an empty folder.
    durable.sync_folder(folder.parent)


def _remove(note: Path) -> None:
    """Removes the folder that a note names, and then the note."""
    with suppress(OSError, ValueError):
        draft = Path(os.fsdecode(note.read_bytes()))
        if draft.name.startswith(durable.TEMP_PREFIX):
            shutil.rmtree(draft, ignore_errors=True)
        if not os.path.lexists(draft):
            note.unlink()
