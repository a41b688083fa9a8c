"""Takes a session's changes back: first as a plan that the person can look at, and then on the disk."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from broker.protocol import events as e
from broker.protocol.file_change import FileChange
from broker.state.session import State
from broker.store import Store
from broker.workspaces.checkpoints.net_changes import NetChange, net_changes
from broker.workspaces.checkpoints.pending_writes import reverse_of
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError
from broker.workspaces.checkpoints.review import counted_net_changes, gap_in
from broker.workspaces.checkpoints.service import Checkpoints
from broker.workspaces.checkpoints.working_files import restore
from tools.common.text import valid

MAX_SKIPPED_PATHS = 200
MAX_REVERTS = 2000
NO_CHECKPOINT = "There is no checkpoint of the files from that time."


@dataclass(frozen=True)
class UndoScope:
    """Which of a session's changes are taken back."""

    since: int
    path: str | None = None
    is_one_step: bool = False
    """Whether later changes stay, as when a revert is undone."""
    kept_reverts: Mapping[int, e.Reverted] = field(default_factory=dict)
    """The person's reverts of earlier work, by seq. They are not taken back."""

    def covers(self, change: FileChange) -> bool:
        is_in_time = change.seq == self.since if self.is_one_step else change.seq >= self.since
        name = valid(change.path)
        is_reverted = any(
            revert.path == name and (change.seq == seq or (change.seq < seq and not revert.undoes))
            for seq, revert in self.kept_reverts.items()
        )
        return is_in_time and not is_reverted and (change.kind == "gap" or self.path in (None, name))


async def rewind_scope(store: Store, state: State, since: int) -> UndoScope:
    kept_reverts: dict[int, e.Reverted] = {}
    for entry in await store.entries(state.id, after=since, limit=MAX_REVERTS, types=[e.Reverted]):
        if not isinstance(revert := entry.event, e.Reverted):
            continue
        if 0 < revert.to < since:
            kept_reverts[entry.seq] = revert
        elif revert.undoes:  # Both then cancel out among the changes that are taken back.
            kept_reverts.pop(revert.to, None)
    return UndoScope(since, kept_reverts=kept_reverts)


@dataclass(frozen=True)
class UndoPlan:
    changes: list[NetChange] = field(default_factory=list)
    """Each goes from the file as it is to what it would become."""
    note: str | None = None
    """Why changes are missing."""


async def plan(checkpoints: Checkpoints, store: Store, state: State, scope: UndoScope) -> UndoPlan:
    if await store.entries(state.id, after=scope.since, limit=1, types=[e.Forked, e.Imported, e.Moved]):
        return UndoPlan(note=NO_CHECKPOINT)
    try:
        recorded = list(filter(scope.covers, await checkpoints.changes(state, since=scope.since)))
        changes = await counted_net_changes(checkpoints, state, recorded, until_now=True)
    except NoCheckpointError as error:
        return UndoPlan(note=error.message)
    return UndoPlan([change.reversed() for change in changes], gap_in(recorded))


def is_picked(change: NetChange, paths: frozenset[str] | None = None, picks: Mapping[str, bool] | None = None) -> bool:
    """Returns whether a rewind puts a file back. By default it does so for the session's own changes."""
    by_default = change.is_own if paths is None else change.name in paths
    return not change.obstacle and (picks or {}).get(change.name, by_default)


async def restore_files(
    checkpoints: Checkpoints, store: Store, state: State, seq: int, event: e.Rewound | e.Reverted
) -> e.Restored:
    """Puts the files of the event at `seq` back. Raises NoCheckpointError.

    What is to be done is recorded first. So the next server finishes the same work, and it can be undone in turn.
    """
    path = event.path if isinstance(event, e.Reverted) else None
    scope = UndoScope(event.to, path, event.undoes) if path else await rewind_scope(store, state, event.to)
    recorded = await checkpoints.changes(state, since=scope.since)
    steps = [change for change in recorded if change.seq == seq]
    earlier = [change for change in recorded if change.seq != seq and scope.covers(change)]
    async with checkpoints.repository(state) as repo:
        if not steps and event.to:
            steps = await checkpoints.projects.in_thread(lambda: _steps(repo, state.workspace, earlier, seq, event))
            await store.checkpoints.add_file_changes(state.id, steps)
        if not any(step.kind == "failed" for step in steps):
            failed = await _apply(checkpoints, repo, state, [step for step in steps if step.kind == "undo"])
            await store.checkpoints.add_file_changes(state.id, failed)
            steps += failed
    return _outcome(steps, path, gap_in(earlier))


def _steps(
    repo: CheckpointRepo, workspace: str, recorded: Sequence[FileChange], seq: int, event: e.Rewound | e.Reverted
) -> list[FileChange]:
    """Returns an entry for each file, which says what it becomes or that it is left alone."""
    named, picks = ((event.path,), {}) if isinstance(event, e.Reverted) else (event.paths, event.picks)
    paths = None if named is None else frozenset(named)
    return [
        FileChange(seq, "undo", change.path, change.new, change.old)
        if is_picked(change, paths, picks)
        else FileChange(seq, "conflict" if change.obstacle == "conflict" and change.is_own else "left", change.path)
        for change in net_changes(repo, workspace, recorded, until_now=True)
    ]


async def _apply(
    checkpoints: Checkpoints, repo: CheckpointRepo, state: State, steps: Sequence[FileChange]
) -> list[FileChange]:
    """Writes the files, and returns the reverse of each step that failed."""
    outside = [step.path for step in steps if os.path.isabs(step.path)]
    paths = {str(Path(state.workspace, step.path)) for step in steps}
    async with checkpoints.writes.making(state.id, [state.workspace, *outside], paths) as write:
        await checkpoints.writes.record(write)
        failed = await checkpoints.projects.in_thread(lambda: restore(repo, state.workspace, steps))
    return [reverse_of(step) for step in failed]


def _outcome(steps: Sequence[FileChange], path: str | None, note: str | None) -> e.Restored:
    skipped = [step for step in steps if step.kind in ("conflict", "failed", "left")]
    skipped.sort(key=lambda step: step.kind == "left")
    named, stayed = skipped[:MAX_SKIPPED_PATHS], {step.path for step in skipped}
    done = [step for step in steps if step.kind == "undo" and step.path not in stayed]
    return e.Restored(
        path=path,
        files=len(done),
        removed=sum(step.new is None for step in done),
        skipped=len(skipped),
        skipped_paths=tuple(step.path for step in named),
        conflicts=tuple(step.path for step in named if step.kind == "conflict"),
        note=note,
    )
