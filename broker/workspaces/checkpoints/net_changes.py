"""Adds up a session's recorded changes, file by file, without what others did in between."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from broker.protocol.file_change import LINK, ChangeKind, FileChange, FileVersion
from broker.workspaces.checkpoints.compare import IS_NEW
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError
from broker.workspaces.checkpoints.working_files import read_file
from tools.common.text import valid

Author = Literal["session", "command", "shared", "unclear", "switch", "moved"]
Obstacle = Literal["conflict", "large", "lost"]

AUTHORS: dict[ChangeKind, Author] = {
    "tool": "session",
    "undo": "session",
    "failed": "session",
    "command": "command",
    "shared": "shared",
    "unclear": "unclear",
    "switch": "switch",
    "moved": "moved",
}
OWN: tuple[Author, ...] = ("session", "command", "shared")
"""From the most certain to the least."""
GREW_TOO_LARGE = "It grew too large to follow, so taking it back also drops any later edit."


@dataclass(frozen=True)
class NetChange:
    """How a file would be without the session's changes, and how it is with them."""

    path: str
    old: FileVersion | None
    new: FileVersion | None
    author: Author
    note: str = ""
    """Why the author is in doubt, or the two branches of a switch."""
    obstacle: Obstacle | None = None
    """Why it cannot be taken back. `old` and `new` then only show what the session did."""
    is_undone: bool = False
    """Whether nothing of a past turn's change is left in the file."""
    added: int | None = None
    """In lines; None for a binary file."""
    removed: int | None = None

    @property
    def name(self) -> str:
        """The path as valid text, which not every file's name is."""
        return valid(self.path)

    @property
    def kind(self) -> Literal["added", "deleted", "modified"]:
        return "modified" if bool(self.old) == bool(self.new) else "added" if self.new else "deleted"

    @property
    def is_own(self) -> bool:
        return self.author in OWN

    def reversed(self) -> "NetChange":
        return replace(self, old=self.new, new=self.old, added=self.removed, removed=self.added)


class _MergeConflictError(Exception):
    pass


def net_changes(
    repo: CheckpointRepo, workspace: str, changes: Iterable[FileChange], *, until_now: bool
) -> list[NetChange]:
    """Returns each file's net change, by path. With `until_now`, `new` is the file as it is on disk now."""
    by_path: defaultdict[str, list[FileChange]] = defaultdict(list)
    for change in changes:
        if change.kind in AUTHORS or change.kind == "large":
            by_path[change.path].append(change)
    found = [net for path in sorted(by_path) if (net := _net(repo, Path(workspace, path), by_path[path], until_now))]
    existing = repo.existing({side.blob for net in found for side in (net.old, net.new) if side})
    return [net if all(side.blob in existing for side in (net.old, net.new) if side) else _lost(net) for net in found]


def _net(repo: CheckpointRepo, file: Path, changes: Sequence[FileChange], until_now: bool) -> NetChange | None:
    if any(change.kind == "large" for change in changes):
        return _net_of_large(repo, file, changes[0], until_now)
    steps = _joined(changes)
    own = [step for step in steps if step.is_own]
    net = _net_of(repo, file, own or steps, until_now) if steps else None
    if net and net.obstacle == "conflict" and 0 < len(own) < len(steps):
        # A job may have gone on writing after its turn. The person can pick the file, with those doubtful changes.
        whole = _net_of(repo, file, steps, until_now)
        return net if whole and whole.obstacle else whole
    return net


def _net_of_large(repo: CheckpointRepo, file: Path, first: FileChange, until_now: bool) -> NetChange | None:
    """Offers the version from before the file grew too large, if that is held and the present one can be too."""
    if first.note == IS_NEW and not os.path.lexists(file):
        return None
    if first.old and until_now:
        with suppress(OSError):
            current = _current_version(repo, file, ())
            return (
                None if current == first.old else NetChange(first.path, first.old, current, "unclear", GREW_TOO_LARGE)
            )
    return NetChange(first.path, None, None, "command", obstacle="large")


def _net_of(repo: CheckpointRepo, file: Path, steps: Sequence[NetChange], until_now: bool) -> NetChange | None:
    doubtful = [step for step in steps if not step.is_own]
    least_certain = doubtful[-1] if doubtful else max(steps, key=lambda step: OWN.index(step.author))
    net = replace(least_certain, old=steps[0].old, new=steps[-1].new)
    try:
        new = _current_version(repo, file, steps) if until_now else net.new
        old = new
        for step in reversed(steps):
            old = _merge(repo, old, step.new, step.old)
    except (_MergeConflictError, OSError):
        return replace(net, obstacle="conflict")
    except NoCheckpointError:
        return _lost(net)
    return replace(net, old=old, new=new) if old != new else None


def _joined(changes: Iterable[FileChange]) -> list[NetChange]:
    """Joins changes that follow on from one another, and drops those that cancel out."""
    steps: list[NetChange] = []
    for change in changes:
        step = NetChange(change.path, change.old, change.new, AUTHORS[change.kind], change.note)
        while steps and (last := steps[-1]).new == step.old:
            is_taken_back = last.old == step.new and change.kind in ("undo", "failed")
            if last.is_own != step.is_own and not is_taken_back:
                break
            is_less_certain = last.is_own and step.is_own and OWN.index(last.author) > OWN.index(step.author)
            step = replace(last if is_less_certain else step, old=steps.pop().old, new=step.new)
            if step.old == step.new:
                break
        if step.old != step.new:
            steps.append(step)
    return steps


def _current_version(repo: CheckpointRepo, path: Path, steps: Sequence[NetChange]) -> FileVersion | None:
    """Reads the file, and stores it if somebody else has changed it."""
    if (file := read_file(path)) is None:
        return None
    if not any(file.version in (step.old, step.new) for step in steps):
        repo.add_blob(file.content)
    return file.version


def _merge(
    repo: CheckpointRepo, ours: FileVersion | None, base: FileVersion | None, theirs: FileVersion | None
) -> FileVersion | None:
    """Applies the change from `base` to `theirs` to our version of a file."""
    if ours in (base, theirs):
        return theirs
    if not (ours and base and theirs) or LINK in (ours.mode, base.mode, theirs.mode):
        raise _MergeConflictError
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if ours.blob in (base.blob, theirs.blob) or base.blob == theirs.blob:
        return FileVersion(mode, theirs.blob if ours.blob == base.blob else ours.blob)
    if blob := repo.merge(ours.blob, base.blob, theirs.blob):
        return FileVersion(mode, blob)
    raise _MergeConflictError


def _lost(net: NetChange) -> NetChange:
    return replace(net, old=None, new=None, obstacle="lost")
