"""Describes worktrees for the person: those that there are, and those that a new session could have."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from broker.protocol.events import Session
from broker.workspaces.git.isolated import records_git
from broker.workspaces.worktrees import branches, record, removal
from broker.workspaces.worktrees.planning import Source
from broker.workspaces.worktrees.record import Worktree
from tools.common.folders import size_of
from tools.common.text import Text

MAX_NAMED_FILES = 20


class KeptFiles(BaseModel, frozen=True, defer_build=True):
    path: Text
    size: int
    names: list[Text] = Field(description="The first files and folders in it.")


class WorktreeInfo(BaseModel, frozen=True, defer_build=True):
    name: str
    path: Text
    project: Text
    branch: Text
    base: Text | None
    size: int | None = Field(description="Bytes on the disk. Null once it has been cleaned up.")
    unmerged: int | None = Field(description="How many of the branch's commits the base lacks, if that is known.")
    sessions: list[Session]
    kept: KeptFiles | None = Field(description="The files that a clean-up could neither commit nor throw away.")


@dataclass(frozen=True)
class Choices:
    """Where a new session in a repository can work."""

    branches: list[str]
    """The existing ones on which it can have a worktree."""


def describe(worktree: Worktree, sessions: Sequence[Session]) -> WorktreeInfo | None:
    """Describes a worktree, unless it takes no space. It reads every folder, so it takes a while."""
    size = size_of(worktree.path) if worktree.path.is_dir() else None
    kept = _kept_files(worktree.kept) if worktree.kept.is_dir() else None
    if size is None and kept is None:
        return None
    git, span = removal.project_git(worktree), f"refs/heads/{worktree.base}..refs/heads/{worktree.branch}"
    unmerged = git.find("rev-list", "--count", span, "--") if git and worktree.base else None
    return WorktreeInfo(
        name=worktree.name,
        path=str(worktree.path),
        project=str(worktree.top),
        branch=worktree.saved_on or worktree.branch,
        base=worktree.base,
        size=size,
        unmerged=int(unmerged) if unmerged else None,
        sessions=list(sessions),
        kept=kept,
    )


def choices(root: Path, folder: str) -> Choices:
    """Returns where a new session could work. Raises RequestError if the folder can have no worktree."""
    checkout = Source.of(root, folder).checkout
    git = records_git(checkout.top)
    shared = [each.branch for each in record.read_all(root) if each.common_dir == checkout.common_dir]
    current = branches.current(git)
    return Choices([name for name in branches.available(git, shared) if name != current])


def _kept_files(folder: Path) -> KeptFiles:
    def names() -> Iterator[str]:
        for parent, inner, files in os.walk(folder):
            is_repository = ".git" in inner
            inner[:] = [] if is_repository else sorted(inner)
            found = [f"{parent}/"] if is_repository else [f"{parent}/{name}" for name in sorted(files)]
            yield from (path.removeprefix(f"{folder}/") for path in found)

    first = list(itertools.islice(names(), MAX_NAMED_FILES))
    return KeptFiles(path=str(folder), size=size_of(folder), names=first)
