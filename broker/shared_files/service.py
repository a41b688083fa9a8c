"""Says which files of the home are shared, and brings them in line whenever they or the database change."""

import asyncio
import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from broker.alerts import Alert, Alerts
from broker.errors import StoreUnavailableError
from broker.memory.files import MemoryFiles
from broker.protocol.setup import SetupItem, SetupKind
from broker.setup.places import OWN_FILE
from broker.shared_files.folders import FileContent, Folder
from broker.shared_files.merging import merge_notes
from broker.shared_files.mirror import Mirror
from broker.shared_files.stored import StoredFiles
from broker.state.session import State
from broker.store import Store
from broker.store.records import FILES
from tools.skills.library import SkillLibrary

log = logging.getLogger(__name__)

LOOK_SECONDS = 1
BASES, CONFLICTS = "last-shared", "conflicts"
MAX_LISTED = 20
KINDS: dict[str, SetupKind] = {"home": "instructions", "agents": "agent", "memory": "memory"}


class SharedFiles:
    def __init__(self, home: Path, store: Store, memory: MemoryFiles, skills: SkillLibrary) -> None:
        self._home = home
        self._store = store
        self._memory = memory
        self._alerts = Alerts(store)
        self._stored = StoredFiles(store)
        self._lock = asyncio.Lock()
        self._synced: object = None
        self._task: asyncio.Task[None] | None = None
        self._conflicts = Folder(home / CONFLICTS)
        folders = {
            "home": Folder(home, (OWN_FILE,), is_flat=True),
            "agents": Folder(home / "agents"),
            "skills": Folder(skills.user_dir, lock=skills.lock),
            "skill-records": Folder(skills.records, ("disabled",), is_flat=True, merge=merge_notes, lock=skills.lock),
            "memory": Folder(memory.folder, ("*.md", "*.project"), is_flat=True, merge=merge_notes),
            CONFLICTS: self._conflicts,
        }
        self._mirrors = {name: self._mirror(name, folder) for name, folder in folders.items()}
        self._mirrors["memory"].lock = memory.lock
        self._mirrors["memory"].is_needed = memory.is_label_in_use

    async def open(self) -> None:
        """Readies the folders. Nothing is shared yet, since a purge may have to go first."""
        await asyncio.to_thread(self._look)
        await asyncio.to_thread(self._memory.claim_projects)

    async def start(self) -> None:
        """Catches up, and from then on follows the files and the database."""
        await self.sync()
        self._store.watch_records(self.sync, FILES)
        self._task = asyncio.create_task(self._follow_files())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            with suppress(StoreUnavailableError, OSError):
                await self.sync(only_if_changed=True)

    async def sync(self, *, only_if_changed: bool = False) -> None:
        async with self._lock:
            own = await asyncio.to_thread(self._look)
            if only_if_changed and own == self._synced:
                return
            stored = await self._stored.tags()
            for name, mirror in self._mirrors.items():
                await mirror.sync(own[name], stored)
            await self._stored.forget_removed()
            self._synced = own

    async def setup_items(self, _: State) -> list[SetupItem]:
        """Lists the files that are not shared, and the versions that were set aside."""
        notes = {
            (mirror.name, mirror.own.path / name): f"It is not shared with the other machines. {problem}."
            for mirror in self._mirrors.values()
            for name, problem in mirror.problems.items()
        }
        for name in await asyncio.to_thread(Folder(self._conflicts.path).tags):
            note = "Two machines changed the same lines, and this version was set aside. Delete it when you are done."
            notes[name.partition("/")[0], self._conflicts.path / name] = note
        return [
            SetupItem(kind=KINDS.get(folder, "skill"), name=path.name, source=str(path), is_used=False, note=note)
            for (folder, path), note in list(notes.items())[:MAX_LISTED]
        ]

    def _mirror(self, name: str, folder: Folder) -> Mirror:
        # A base belongs to one place, or a setting that names an empty folder would look like a removal of all.
        place = hashlib.sha256(os.fsencode(os.path.relpath(os.path.realpath(folder.path), self._home))).hexdigest()[:8]
        return Mirror(name, folder, Folder(self._home / BASES / f"{name}-{place}"), self._stored, self._set_aside)

    def _look(self) -> dict[str, dict[str, str]]:
        for mirror in self._mirrors.values():
            with suppress(OSError):
                mirror.prepare()
        return {name: mirror.own.tags() for name, mirror in self._mirrors.items()}

    async def _follow_files(self) -> None:
        while True:
            started = time.monotonic()
            try:
                await self.sync(only_if_changed=True)
            except StoreUnavailableError:
                pass
            except Exception:
                log.exception("The home's files could not be shared")
            pause = min(10 * LOOK_SECONDS, LOOK_SECONDS + 20 * (time.monotonic() - started))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._memory.written.wait(), pause)
            self._memory.written.clear()

    async def _set_aside(self, key: str, content: FileContent) -> None:
        name = f"{key}.{self._store.machine}-{content.tag[:8]}"
        await asyncio.to_thread(self._conflicts.write, name, content)
        text = f"Two machines changed {key.removeprefix('home/')}. One version is now {CONFLICTS}/{name} in the home."
        await self._alerts.add(f"conflict {name}", Alert(title="A file was changed twice", text=text, path="/settings"))
