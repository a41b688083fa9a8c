"""Opens a broker for one run beside the home's server, and removes all that it leaves."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from broker.broker import Broker
from broker.errors import NotFoundError, RequestError, StartupError
from broker.models.options import ModelOptions
from broker.options import BrokerOptions
from broker.secrets.vault import KEY_FILE
from broker.store.backup import RESTORED_MARK, WORKTREES
from broker.store.database.sqlite import FILE as DATABASE_FILE
from broker.store.home import RUN_LOCK, RUN_PREFIX, lock_run
from broker.workspaces.worktrees import branches, record, removal
from broker.workspaces.worktrees.record import Worktree
from tools.common.folders import remove_all
from tools.common.git import GitError

log = logging.getLogger(__name__)

Tell = Callable[[str], None]


@asynccontextmanager
async def open_standalone(options: BrokerOptions, tell: Tell) -> AsyncIterator[Broker]:
    """Yields a broker whose sessions end with the block. `tell` hears where work was left. Raises StartupError."""
    await _clean_up_after_killed_runs(options.home, tell)
    folder, lock = await asyncio.to_thread(_make_folder, options.home)
    with lock:
        try:
            broker = await Broker.open(_borrowing(options, folder))
            try:
                yield broker
            finally:
                await _end(broker, tell)
        finally:
            await asyncio.to_thread(_remove, folder, tell)


def _borrowing(options: BrokerOptions, folder: Path) -> BrokerOptions:
    return replace(
        options,
        home=folder,
        borrowed_home=options.home,
        models=replace(options.models, key_folder=folder),
        browser=replace(options.browser, profile=None),  # Two Chromiums cannot share one.
        permissions=replace(options.permissions, private=(*options.permissions.private, options.home)),
        retention_days=None,
        checkpoints=False,  # Nothing is left to rewind.
    )


def _make_folder(home: Path) -> tuple[Path, BinaryIO]:
    folder = Path(tempfile.mkdtemp(prefix=RUN_PREFIX, dir=home))
    (folder / RUN_LOCK).touch()
    lock = lock_run(folder, waits=True)
    assert lock
    if (home / KEY_FILE).exists():  # Otherwise the run makes a key for itself.
        (folder / KEY_FILE).symlink_to(home / KEY_FILE)
    return folder, lock


async def _clean_up_after_killed_runs(home: Path, tell: Tell) -> None:
    # A run has its lock before it has a database, so one that is just starting is left alone.
    for database in await asyncio.to_thread(lambda: list(home.glob(f"{RUN_PREFIX}*/{DATABASE_FILE}"))):
        folder = database.parent
        if lock := await asyncio.to_thread(lock_run, folder):
            with lock:
                try:
                    await asyncio.to_thread((folder / RESTORED_MARK).touch)  # Its turns are ended, not resumed.
                    models = ModelOptions(folder, folder, environment={})
                    options = BrokerOptions(folder, folder, models, checkpoints=False)
                    await _end(await Broker.open(options), tell)
                    await asyncio.to_thread(_remove, folder, tell)
                except (StartupError, RequestError, OSError) as error:
                    log.warning("%s, of a run that was killed, could not be removed: %s", folder, error)


async def _end(broker: Broker, tell: Tell) -> None:
    """Deletes the sessions, which ends their processes and commits what is left in their worktrees."""
    worktrees = await asyncio.to_thread(record.read_all, broker.worktrees.root)
    try:
        for session in (await broker.queries.recent(limit=100)).sessions:
            with suppress(NotFoundError):
                await broker.delete(session.id)
        for worktree in worktrees:
            await broker.worktrees.release(str(worktree.path))  # One whose session was never stored.
    finally:
        await broker.close()
    for worktree in worktrees:
        if await asyncio.to_thread(_has_branch, worktree):
            tell(f"The work is on the branch {worktree.branch} of {worktree.top}.")


def _has_branch(worktree: Worktree) -> bool:
    with suppress(GitError, OSError):
        return bool((git := removal.project_git(worktree)) and branches.tip_of(git, worktree.branch))
    return False


def _remove(folder: Path, tell: Tell) -> None:
    """Removes a run's folder, except for what its worktrees hold and git does not."""
    kept = [path for path in (folder / WORKTREES).glob("*") if path.is_dir()]
    for path in kept:
        tell(f"Files that are on no branch stay in {path}.")
    for path in [each for each in folder.iterdir() if each.name != WORKTREES] if kept else [folder]:
        remove_all(path)
