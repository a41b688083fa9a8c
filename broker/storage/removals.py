"""Plans and carries out the ways to free space that lose something. None touches a session that is in use."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from broker.errors import NotFoundError
from broker.services import Services
from broker.sessions.registry import SessionRegistry
from broker.sessions.retention import Condition
from broker.state.folder import SessionFolder
from broker.storage import measuring
from broker.storage.families import SessionFamily, families_of
from broker.storage.views import DELETIONS, Removal, RemovalPlan, SessionSize
from broker.store.space import SessionRow
from broker.triggers.schedules.registry import ScheduleRegistry
from tools.common.folders import remove_all, size_of

MAX_SESSIONS = 1_000


class SessionRemovals:
    def __init__(
        self,
        services: Services,
        sessions: SessionRegistry,
        delete: Callable[[str, Condition], Awaitable[None]],
        schedules: ScheduleRegistry,
    ) -> None:
        self._services = services
        self._space = services.store.space
        self._checkpoints = services.checkpoints
        self._sessions = sessions
        self._delete = delete
        self._schedules = schedules

    def keeping(self) -> Callable[[SessionFamily], bool]:
        """Returns a test of whether a family is pinned or in use, as far as that is known without the disk."""
        scheduled = (it.work.session for it in self._schedules.schedules.values())
        in_use = {*self._services.terminals.sessions, *self._services.mcp.running.sessions, *scheduled}
        return lambda family: family.is_unfinished or any(it.pinned or it.id in in_use for it in family.members)

    async def plan(self, removal: Removal, before: datetime, only: str | None) -> RemovalPlan:
        """Lists what would go of the sessions that were last used before a time, the largest first."""
        rows, is_kept = await self._space.all_sessions(), self.keeping()
        families = await asyncio.to_thread(families_of, rows)
        families = [
            it for it in families if only in (None, it.root.id) and _fits(it, removal, before) and not is_kept(it)
        ]
        sizes = await self._sizes(removal, families)
        if removal == "checkpoints":
            holders = await self._holders_of_checkpoints(rows, families)
            families = [it for it in families if not holders.isdisjoint(it.own_ids)]
        elif removal not in DELETIONS:
            families = [it for it in families if sizes[it.root.id]]
        families.sort(key=lambda it: (-sizes[it.root.id], it.used_at))
        chosen = [it for it in families[:MAX_SESSIONS] if not await self._has_programs(it)]
        size = sum(sizes[it.root.id] for it in chosen)
        if removal == "checkpoints" or removal in DELETIONS:
            size += await self._gain_in_checkpoints(rows, {id for it in chosen for id in it.own_ids})
        listed = [SessionSize(it.root.id, it.root.title, it.used_at, sizes.get(it.root.id)) for it in chosen]
        return RemovalPlan(before, size, listed, more=len(families[MAX_SESSIONS:]), files=[])

    async def carry_out(self, removal: Removal, before: datetime, ids: Sequence[str]) -> list[str]:
        """Removes from each session that still fits. Returns the others that exist."""
        kept: list[str] = []
        done: list[SessionRow] = []
        for id in ids:
            if not (members := await self._space.family(id)):
                continue
            still_fits = partial(self._still_fits, id, removal, before)
            if not await still_fits():
                kept.append(id)
            elif removal in DELETIONS:
                with suppress(NotFoundError):
                    await self._delete(id, still_fits)
                kept += [id] if await self._space.family(id) else []
            else:
                own = [it for it in members if it.is_own]
                done += (stripped := [it for it in own if await self._strip(it.id, removal, still_fits)])
                kept += [id] if len(stripped) < len(own) else []
        if removal == "checkpoints":
            await self._release_workspaces(done)
        return kept

    async def _still_fits(self, id: str, removal: Removal, before: datetime) -> bool:
        family = SessionFamily(await self._space.family(id))
        if not (family.members and family.root.is_own) or family.root.parent:
            return False
        return _fits(family, removal, before) and not (self.keeping()(family) or await self._has_programs(family))

    async def _has_programs(self, family: SessionFamily) -> bool:
        """Says whether something that a command has left behind still runs."""
        folders = [SessionFolder(self._services.home, id) for id in family.own_ids]
        return await asyncio.to_thread(lambda: any(folder.has_live_process() for folder in folders))

    async def _strip(self, id: str, removal: Removal, still_fits: Condition) -> bool:
        """Removes one part of a session, which cannot be loaded meanwhile. Returns False if it is in use."""
        if id in self._sessions.runners:  # A pause would interrupt it.
            return False
        async with self._sessions.paused(id) as runner:
            if runner or not await still_fits():
                return False
            if removal == "checkpoints":
                await self._checkpoints.discard(id)
                return True
            if removal == "outputs":
                await self._space.unindex_outputs(id)
            await asyncio.to_thread(remove_all, self._part(id, removal))
            return True

    def _part(self, id: str, removal: Removal) -> Path:
        folder = SessionFolder(self._services.home, id)
        return folder.outputs if removal == "outputs" else folder.temporary if removal == "temporary" else folder.path

    async def _sizes(self, removal: Removal, families: Sequence[SessionFamily]) -> Counter[str]:
        """Returns what each family would free by itself. Checkpoints are shared, so they have only a sum."""
        if removal == "checkpoints":
            return Counter()
        stored = await self._space.of_sessions() if removal in DELETIONS else Counter[str]()
        deadline = time.monotonic() + measuring.SECONDS

        def size(family: SessionFamily) -> int:
            files = (size_of(self._part(id, removal), deadline) for id in family.own_ids)
            return sum(files) + sum(stored[it.id] for it in family.members)

        return await asyncio.to_thread(lambda: Counter({it.root.id: size(it) for it in families}))

    async def _holders_of_checkpoints(self, rows: Sequence[SessionRow], families: Sequence[SessionFamily]) -> set[str]:
        """Returns the sessions that have changes, or whose workspace's files are kept for these families alone."""
        left = _left_by(rows, {id for it in families for id in it.own_ids})
        captured = {it.workspace for it in await self._space.workspace_records() if it.checkpoint} & left
        return await self._space.sessions_with_changes() | {row.id for row in rows if row.workspace in captured}

    async def _gain_in_checkpoints(self, rows: Sequence[SessionRow], ids: Collection[str]) -> int:
        left, touched = _left_by(rows, ids), {row.workspace for row in rows if row.id in ids}
        projects = {it.project for it in await self._space.workspace_records() if it.workspace in touched}
        gain, deadline = 0, time.monotonic() + measuring.SECONDS
        for project in projects:
            if time.monotonic() < deadline:
                gain += await self._checkpoints.packer.gain(project, ids, left)
        return gain

    async def _release_workspaces(self, done: Sequence[SessionRow]) -> None:
        for workspace in _left_by(await self._space.all_sessions(), {row.id for row in done}):
            await self._space.release_checkpoint(workspace)
        touched = {row.workspace for row in done}
        for record in await self._space.workspace_records():
            if record.workspace in touched:
                self._checkpoints.packer.schedule(record.project, has_garbage=True)


def _fits(family: SessionFamily, removal: Removal, before: datetime) -> bool:
    is_of_kind = {"archived": family.root.archived, "runs": family.root.started_by is not None}.get(removal, True)
    return is_of_kind and family.used_at < before


def _left_by(rows: Sequence[SessionRow], ids: Collection[str]) -> set[str]:
    """Returns the workspaces in which only these sessions work."""
    own = [row for row in rows if row.is_own]
    return {row.workspace for row in own} - {row.workspace for row in own if row.id not in ids}
