"""Finds the folders of a home that its database knows nothing of. Another database may, so they are never spare."""

import asyncio
from pathlib import Path

from broker.services import Services
from broker.state.folder import SESSIONS, SessionFolder
from broker.store.backup import CHECKPOINTS
from broker.store.home import RUN_LOCK, RUN_PREFIX, lock_run
from tools.common.folders import is_folder

PATTERNS = (f"{SESSIONS}/[!.]*", f"{CHECKPOINTS}/[!.]*", f"{RUN_PREFIX}*")


async def find(services: Services) -> list[Path]:
    """Returns the folders of unknown sessions, of unknown projects' checkpoints, and of ended standalone runs."""
    home, store = services.home, services.store
    # In this order, a folder that is being made is known by the time its owner is looked for.
    folders = await asyncio.to_thread(lambda: [it for each in PATTERNS for it in home.glob(each) if is_folder(it)])
    incomplete = await store.incomplete()
    rows, records = await store.space.all_sessions(), await store.space.workspace_records()
    sessions = {*incomplete, *services.terminals.sessions, *(row.id for row in rows)}

    def unowned() -> list[Path]:
        owned = {home / SESSIONS / id for id in sessions} | {home / CHECKPOINTS / it.project for it in records}
        workspaces = {Path(it) for it in {row.workspace for row in rows}}
        worked_in = workspaces.union(*(it.parents for it in workspaces))
        return sorted(it for it in folders if not (it in owned or it.resolve() in worked_in or _is_in_use(home, it)))

    return await asyncio.to_thread(unowned)


def _is_in_use(home: Path, folder: Path) -> bool:
    if folder.parent == home / SESSIONS:
        return SessionFolder(home, folder.name).has_live_process()
    if lock := lock_run(folder):
        lock.close()
        return False
    return (folder / RUN_LOCK).exists()
