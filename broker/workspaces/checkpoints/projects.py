"""Finds the repository of checkpoints that a workspace uses. All workspaces of one project share it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from broker.store.backup import CHECKPOINTS
from broker.store.checkpoint_store import CheckpointStore
from broker.store.checkpoints import WorkspaceRecord
from broker.workspaces.checkpoints.capture import Checkpoint
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError, short_hash
from broker.workspaces.worktrees.record import worktree_at
from tools.common.git import GitError, GitMissingError, find_git
from tools.files.work_tree import Head, repository_of

T = TypeVar("T")

THREADS = 64
"""They start on demand. There are many, so that a slow folder holds up no other."""
HOME_FOLDER = (
    "Changes by commands are not recorded: the workspace is a whole home folder, or holds one. "
    "Work in a project's folder."
)
CONTAINS_CHECKPOINTS = (
    "Changes by commands are not recorded: the workspace is the folder in which Moorage keeps checkpoints."
)
TURNED_OFF = "Checkpoints are turned off on this server."


class Projects:
    def __init__(self, home: Path, store: CheckpointStore) -> None:
        self.home = home
        self.root = home / CHECKPOINTS
        self._store = store
        self._threads = ThreadPoolExecutor(THREADS, "checkpoints")

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Runs blocking work. Raises NoCheckpointError for a failure of git or the disk."""
        with _as_checkpoint_errors():
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def known_record(self, workspace: str) -> WorkspaceRecord | None:
        return await self._store.workspace_record(workspace)

    async def record_of(self, workspace: str) -> WorkspaceRecord:
        """Returns a workspace's record, adding it at first use. Its project then stays, even if `.git` changes."""
        if record := await self._store.workspace_record(workspace):
            return record
        top = await self.in_thread(lambda: self._top_of(workspace))
        return await self._store.add_workspace_record(workspace, short_hash(str(top or workspace)))

    @asynccontextmanager
    async def open(self, record: WorkspaceRecord) -> AsyncIterator[CheckpointRepo]:
        """Yields the workspace's repository, from which nothing is removed until the block ends."""
        repo = CheckpointRepo(self.root / record.project)
        with await self.in_thread(repo.lock):
            yield repo

    def require_supported(self, workspace: str) -> None:
        """Raises NoCheckpointError for a workspace that is never captured, such as a whole home folder."""
        find_git()
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(workspace):
            raise NoCheckpointError(HOME_FOLDER)
        root, home = self.root.resolve(), self.home_inside(workspace)
        if root.is_relative_to(workspace) and not (home and root.is_relative_to(Path(workspace, home))):
            raise NoCheckpointError(CONTAINS_CHECKPOINTS)

    def home_inside(self, workspace: str) -> str | None:
        """Returns the path from the workspace to Moorage's home, if that lies in it."""
        home = self.home.resolve()
        return str(home.relative_to(workspace)) if Path(workspace) in home.parents else None

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _top_of(self, workspace: str) -> Path | None:
        worktree = worktree_at(self.home, workspace)
        return worktree.top if worktree else repository_of(Path(workspace))


def dump_checkpoint(checkpoint: Checkpoint) -> str:
    heads = {folder: asdict(head) for folder, head in checkpoint.heads.items()}
    return json.dumps(vars(checkpoint) | {"heads": heads})


def load_checkpoint(text: str) -> Checkpoint:
    fields = json.loads(text)
    return Checkpoint(**fields | {"heads": {folder: Head(**head) for folder, head in fields["heads"].items()}})


@contextmanager
def _as_checkpoint_errors() -> Iterator[None]:
    try:
        yield
    except GitMissingError as error:
        raise NoCheckpointError(f"Checkpoints are off: {error}.") from error
    except GitError as error:
        raise NoCheckpointError(f"A checkpoint could not be made or read. Git says: {error}") from error
    except OSError as error:
        raise NoCheckpointError(f"A checkpoint could not be made or read: {error.strerror}.") from error
