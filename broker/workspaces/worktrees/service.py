"""Makes worktrees for sessions, brings back one that was cleaned up, and decides when one may go."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from broker.errors import RequestError
from broker.store import Store
from broker.workspaces.worktrees import checkout, included, planning, record
from broker.workspaces.worktrees.planning import Source, WorktreeRequest
from broker.workspaces.worktrees.record import Worktree
from tools.common.git import GitError

T = TypeVar("T")


class Worktrees:
    def __init__(self, home: Path, store: Store) -> None:
        self.root = record.worktrees_in(home)
        self._home = home.resolve()
        self._store = store
        self._planning = asyncio.Lock()
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._users: Counter[Path] = Counter()

    async def at(self, workspace: str) -> Worktree | None:
        """Returns the worktree that holds a workspace, if one does."""
        folder = record.folder_holding(self.root, workspace)
        return await asyncio.to_thread(record.read, folder) if folder else None

    @asynccontextmanager
    async def creating(self, request: WorktreeRequest, may_read: included.MayRead) -> AsyncIterator[str]:
        """Makes a worktree and yields the workspace in it. The block stores its session. Raises RequestError."""
        source = await _in_thread(lambda: Source.of(self.root, request.folder))
        async with self._planning:
            worktree = await _in_thread(lambda: planning.plan(self.root, source, request))

        def may_copy(path: Path) -> bool:
            is_own = path.is_relative_to(self._home) and not source.git.top.is_relative_to(self._home)
            return not is_own and may_read(path)

        async with self._lock(worktree.path):
            if not worktree.is_checked_out:
                await _in_thread(lambda: checkout.check_out(worktree, source.git, may_copy))
            yield str(worktree.path / source.subfolder)

    def _lock(self, folder: Path) -> asyncio.Lock:
        return self._locks.setdefault(folder, asyncio.Lock())


async def _in_thread(work: Callable[[], T]) -> T:
    """Runs blocking work to its end, even if the caller is cancelled, so that no lock is released under it."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
    except GitError as error:
        raise RequestError("bad_worktree", f"Git could not set up or save the worktree: {error}") from None
    except OSError as error:
        raise RequestError("bad_worktree", f"The worktree could not be set up or saved: {error}.") from None
