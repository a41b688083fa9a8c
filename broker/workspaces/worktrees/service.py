"""Makes worktrees for sessions, brings back one that was cleaned up, and decides when one may go."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from broker.errors import ConflictError, NotFoundError, RequestError
from broker.protocol.events import Session
from broker.store import Store
from broker.workspaces.worktrees import checkout, folders, overview, planning, record, removal
from broker.workspaces.worktrees.overview import Choices, WorktreeInfo
from broker.workspaces.worktrees.planning import Source, WorktreeRequest
from broker.workspaces.worktrees.record import Worktree
from tools.common.folders import remove_all
from tools.common.git import GitError
from tools.common.threads import in_thread_to_end
from tools.sandbox import places

log = logging.getLogger(__name__)

T = TypeVar("T")

SWEEP_SECONDS = 3600
IDLE = timedelta(days=3)
BRIEFLY_IDLE = timedelta(hours=1)
"""Enough for a worktree whose sessions are archived, or which is not among the `MAX_IDLE` that were used last."""
MAX_IDLE = 10
SLOW_AT_ONCE = 3


class Worktrees:
    def __init__(self, home: Path, store: Store, private: Iterable[Path]) -> None:
        """No file is ever copied to a worktree from the `private` places, which a sandbox hides."""
        self.root = record.worktrees_in(home)
        self._store = store
        self._private = (home, *private)
        self._planning = asyncio.Lock()
        self._slow_work = asyncio.Semaphore(SLOW_AT_ONCE)
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._users: Counter[Path] = Counter()

    async def at(self, workspace: str) -> Worktree | None:
        """Returns the worktree that holds a workspace, if one does."""
        folder = record.folder_holding(self.root, workspace)
        return await asyncio.to_thread(record.read, folder) if folder else None

    async def describe(self) -> list[WorktreeInfo]:
        """Describes the worktrees that take space, the largest first."""
        found = [
            await self._slowly(partial(overview.describe, each, await self._sessions_of(each)))
            for each in await asyncio.to_thread(record.read_all, self.root)
        ]
        return sorted(filter(None, found), key=lambda each: -(each.size or 0))

    async def choices(self, folder: str) -> Choices | None:
        """Returns where a new session could work, or None if the folder can have no worktree."""
        try:
            return await _in_thread(lambda: overview.choices(self.root, folder))
        except RequestError:
            return None

    async def require_possible(self, folder: str) -> None:
        """Raises RequestError if a folder can have no worktree."""
        if await self.choices(folder) is None:
            raise RequestError("bad_worktree", "A worktree needs a git repository that has a commit.")

    async def at_work_in(self, folder: str) -> list[Session]:
        """Returns the sessions that are in a turn in this folder, in one inside it, or in one around it."""
        found = [await self._store.session(id) for id in await self._store.unfinished()]
        busy = {it.id: it for it in found if it and it.status != "idle" and self._overlap(it.workspace, folder)}
        return [each for each in busy.values() if each.parent not in busy]  # A parent stands for its children.

    # Using one

    @asynccontextmanager
    async def creating(self, request: WorktreeRequest) -> AsyncIterator[str]:
        """Makes a worktree and yields the workspace in it. The block stores its session. Raises RequestError."""
        source = await _in_thread(lambda: Source.of(self.root, request.folder))
        async with self._planning:
            worktree = await _in_thread(lambda: planning.plan(self.root, source, request, self._private_places()))
        try:
            with self._marked_in_use(worktree.path):
                async with self._lock(worktree.path):
                    await self._slowly(lambda: self._check_out(worktree, source))
                yield str(worktree.path / source.subfolder)
        except RequestError:
            await self.release(str(worktree.path))
            raise

    @asynccontextmanager
    async def using(self, workspace: str) -> AsyncIterator[None]:
        """Brings a workspace back if it is a worktree that was cleaned up, and keeps it there during the block."""
        folder = record.folder_holding(self.root, workspace)
        if folder is None:
            yield
            return
        with self._marked_in_use(folder):
            async with self._lock(folder):
                if worktree := await asyncio.to_thread(_incomplete, folder):
                    await self._slowly(lambda: self._bring_back(worktree))
            yield

    async def ensure(self, workspace: str) -> None:
        """Brings a workspace back if it is a worktree that was cleaned up. Raises RequestError."""
        async with self.using(workspace):
            pass

    # Cleaning up

    async def release(self, workspace: str) -> None:
        """Cleans up after a deleted session, unless another shares its worktree. If that fails, the folder stays."""
        if (worktree := await self.at(workspace)) and not await self._sessions_of(worktree):
            await self._try_clean_up(worktree, minds_programs=False)

    async def clean_up(self, name: str, *, minds_programs: bool = True) -> None:
        """Saves a worktree's work and removes its folder. Raises RequestError."""
        async with self._locked(name) as worktree:
            sessions = await self._sessions_of(worktree)
            if self._users[worktree.path] or any(each.status != "idle" or each.running_jobs for each in sessions):
                raise ConflictError("worktree_in_use", "A session is at work in this worktree. Stop it first.")
            if minds_programs and (program := await _in_thread(lambda: next(folders.programs_in(worktree.path), ""))):
                raise ConflictError("worktree_in_use", f"{program} is running in this worktree. End it first.")
            await self._slowly(lambda: removal.clean_up(worktree, is_needed=bool(sessions)))

    async def delete_kept_files(self, name: str) -> None:
        """Deletes the files that a clean-up has kept. Raises RequestError."""
        async with self._locked(name) as worktree:
            await self._slowly(lambda: remove_all(worktree.kept))
        await self.release(str(worktree.path))

    async def sweep_forever(self) -> None:
        while True:
            try:
                await self.sweep(datetime.now(UTC))
            except RequestError as error:
                log.warning("Idle worktrees could not be cleaned up: %s", error.message)
            await asyncio.sleep(SWEEP_SECONDS)

    async def sweep(self, now: datetime) -> None:
        """Cleans up the worktrees that have been idle for long, and those that a crash left without a session."""
        present: list[tuple[datetime, Worktree, Sequence[Session]]] = []
        for worktree in await asyncio.to_thread(record.read_all, self.root):
            sessions = await self._sessions_of(worktree)
            if not sessions or worktree.status == "removing":
                await self._try_clean_up(worktree)
            elif worktree.status != "removed" and not any(each.pinned for each in sessions):
                present.append((max(worktree.changed_at, *(each.active_at for each in sessions)), worktree, sessions))
        for rank, (used_at, worktree, users) in enumerate(sorted(present, key=lambda each: each[0], reverse=True)):
            is_spare = rank >= MAX_IDLE or all(each.archived for each in users)
            if now - used_at > (BRIEFLY_IDLE if is_spare else IDLE):
                await self._try_clean_up(worktree)

    async def _try_clean_up(self, worktree: Worktree, *, minds_programs: bool = True) -> None:
        try:
            await self.clean_up(worktree.name, minds_programs=minds_programs)
        except RequestError as error:
            level = logging.DEBUG if isinstance(error, ConflictError | NotFoundError) else logging.WARNING
            log.log(level, "The worktree %s stays: %s", worktree.path, error.message)

    async def _sessions_of(self, worktree: Worktree) -> list[Session]:
        return await self._store.sessions_under(str(worktree.path))

    async def _slowly(self, work: Callable[[], T]) -> T:
        """Runs work that goes through a whole folder. Only a few do at once, so that threads stay free for others."""
        async with self._slow_work:
            return await _in_thread(work)

    def _overlap(self, one: str, other: str) -> bool:
        if record.folder_holding(self.root, one) != record.folder_holding(self.root, other):
            return False  # The home, with the worktrees, may lie in one of them.
        return os.path.commonpath((one, other)) in (one, other)

    def _check_out(self, planned: Worktree, source: Source) -> None:
        worktree = record.read(planned.path) or planned.save(status="making")  # A sweep may have come between.
        checkout.check_out(worktree, source.checkout.top, self._private_places())
        (worktree.path / source.subfolder).mkdir(parents=True, exist_ok=True)  # An existing branch may lack it.

    def _bring_back(self, worktree: Worktree) -> None:
        if not (removal.project_git(worktree) or worktree.is_checked_out()):
            raise RequestError("bad_worktree", f"The worktree's repository is no longer in {worktree.top}.")
        checkout.check_out(worktree, worktree.top, self._private_places())

    def _private_places(self) -> list[Path]:
        return [Path(os.path.realpath(place)) for place in (*self._private, *places.secrets())]

    @asynccontextmanager
    async def _locked(self, name: str) -> AsyncIterator[Worktree]:
        folder = self.root / name
        async with self._lock(folder):
            worktree = await asyncio.to_thread(record.read, folder) if record.NAME.fullmatch(name) else None
            if worktree is None:
                raise NotFoundError("There is no such worktree.")
            yield worktree

    def _lock(self, folder: Path) -> asyncio.Lock:
        return self._locks.setdefault(folder, asyncio.Lock())

    @contextmanager
    def _marked_in_use(self, folder: Path) -> Iterator[None]:
        self._users[folder] += 1
        try:
            yield
        finally:
            self._users -= Counter([folder])


def _incomplete(folder: Path) -> Worktree | None:
    worktree = record.read(folder)
    return worktree if worktree and (not worktree.is_checked_out() or worktree.kept.exists()) else None


async def _in_thread(work: Callable[[], T]) -> T:
    """Runs blocking work to its end, even if the caller is cancelled, so that no lock is released under it."""
    try:
        return await in_thread_to_end(work)
    except (GitError, OSError) as error:
        raise RequestError("bad_worktree", f"The worktree could not be set up or saved: {error}") from None
