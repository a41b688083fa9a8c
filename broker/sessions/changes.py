"""Reports which files a session has changed, and what a rewind would change. It changes no file itself."""

from typing import BinaryIO

from broker.agent import undo
from broker.state.session import State
from broker.store import Store
from broker.workspaces.checkpoints.review import Review, patch_of, review
from broker.workspaces.checkpoints.service import Checkpoints
from broker.workspaces.worktrees.service import Worktrees


class ChangeQueries:
    def __init__(self, store: Store, checkpoints: Checkpoints, worktrees: Worktrees) -> None:
        self._store = store
        self._checkpoints = checkpoints
        self._worktrees = worktrees

    async def review(self, state: State, turn: int | None = None) -> Review:
        """Returns the changes of the turn that began at this seq, or else of the whole session."""
        await self._worktrees.ensure(state.workspace)
        return await review(self._checkpoints, state, turn)

    async def patch(self, state: State, turn: int | None = None) -> BinaryIO:
        """Returns the same changes as an open file for `git apply`. Raises NotFoundError if there are none."""
        await self._worktrees.ensure(state.workspace)
        return await patch_of(self._checkpoints, state, turn)

    async def contents(self, state: State, *blobs: str | None) -> list[bytes | None]:
        """Returns versions of files by the ids of their blobs, and None for None."""
        return await self._checkpoints.contents(state, *blobs)

    async def preview_rewind(self, state: State, seq: int) -> undo.UndoPreview:
        """Returns what a rewind to this seq would do. Raises ConflictError while the session works."""
        await self._worktrees.ensure(state.workspace)
        return await undo.preview(self._store, self._checkpoints, state, seq)
