"""What the file tools use of their session."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from tools.base.context import Artifacts, Paths, Programs, Secrets
from tools.base.result import FileView


class FileReads(Paths, Artifacts, Protocol):
    """What `read` uses: it keeps a picture as an artifact."""


class FileSearches(Paths, Programs, Protocol):
    """What `grep` uses: it runs ripgrep."""


class FileChanges(Paths, Secrets, Protocol):
    """What `write` and `edit` use."""

    async def views_of(self, location: Path) -> Sequence[FileView]:
        """Returns what the model has seen of a file in this conversation."""

    def undoable(
        self, location: Path, old: bytes | None, new: bytes, *, is_executable: bool
    ) -> AbstractAsyncContextManager[bool]:
        """Records the change that the block makes to a file. Yields whether undo holds the old content."""
