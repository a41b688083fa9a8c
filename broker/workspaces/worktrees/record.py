"""What Moorage knows of each of its worktrees. The record lies beside the folder, where no sandbox can write."""

import logging
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from broker.store.backup import WORKTREES
from broker.workspaces.git.isolated import Checkout
from tools.common import durable

log = logging.getLogger(__name__)

NAME = re.compile("[a-z0-9-]{1,60}")


class Worktree(BaseModel, frozen=True, defer_build=True):
    path: Path
    top: Path
    """The top folder of the project's own checkout."""
    common_dir: Path
    """The git directory that all worktrees of the project share."""
    branch: str
    base: str | None
    """The branch that it started from. There is none after a detached HEAD."""
    start: str
    """The commit that it started from."""
    owns_branch: bool
    """Whether the branch was made for it. Only such a branch is ever deleted."""
    port: int
    """The first of the ports that are set aside for its servers."""
    is_git_writable: bool = True
    """Whether a sandbox may write to the repository. A sub-agent's may not if its parent's may not."""
    carried: str | None = None
    """The tree of `start` with the uncommitted changes that a sub-agent's parent had."""
    status: Literal["making", "ready", "removing", "removed"] = "making"
    """While it is being made or removed, its folder holds nothing that is not also elsewhere."""
    changed_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    saved_on: str | None = None
    """The branch that the last clean-up left its work on. The agent may have switched from `branch`."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def git_dir(self) -> Path:
        """Returns the git directory of this worktree alone, with its HEAD and its index."""
        return self.common_dir / "worktrees" / self.name

    @property
    def checkout(self) -> Checkout:
        return Checkout(self.path, self.git_dir, self.common_dir)

    @property
    def kept(self) -> Path:
        """Returns the folder in which a clean-up leaves the files that it can neither commit nor throw away."""
        return self.path.with_name(f"{self.name}.kept")

    def is_checked_out(self) -> bool:
        return self.status == "ready" and self.path.is_dir()

    def project_of(self, workspace: str) -> str:
        """Returns the project's folder that a folder of the worktree stands for."""
        return str(self.top / Path(workspace).relative_to(self.path))

    def save(self, **changes: object) -> "Worktree":
        changed = self.model_copy(update={**changes, "changed_at": datetime.now(UTC)})
        durable.write(_file(self.path), changed.model_dump_json().encode())
        return changed

    def forget(self) -> None:
        _file(self.path).unlink(missing_ok=True)


def worktrees_in(home: Path) -> Path:
    return Path(os.path.realpath(home / WORKTREES))


def folder_holding(root: Path, workspace: str) -> Path | None:
    """Returns the top of the worktree in which a real path would lie, without looking at the disk."""
    path = Path(workspace)
    return root / path.relative_to(root).parts[0] if root in path.parents else None


def worktree_at(home: Path, workspace: str) -> Worktree | None:
    """Returns the worktree that holds a workspace, even if it has been cleaned up. It reads the disk."""
    folder = folder_holding(worktrees_in(home), workspace)
    return read(folder) if folder else None


def original_top(home: Path, workspace: Path) -> Path | None:
    """Returns the top of the checkout that a workspace is a worktree of, if it is one. It reads the disk."""
    worktree = worktree_at(home, str(workspace))
    return worktree.top if worktree else None


def read(folder: Path) -> Worktree | None:
    """Reads a record. One in a copy of the home does not count: that worktree belongs to the original."""
    try:
        worktree = Worktree.model_validate_json(_file(folder).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        log.warning("%s cannot be read, so that worktree is left alone.", _file(folder))
        return None
    return worktree if worktree.path == folder else None


def read_all(root: Path) -> list[Worktree]:
    return [each for file in sorted(root.glob("*.json")) if (each := read(file.with_suffix("")))]


def _file(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.json")
