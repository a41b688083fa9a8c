"""Moves the checkpoints that 0.1.0 kept in each session's folder into the project's repository.

0.1.0 had a git repository for each session, and recorded a whole tree before and after each turn in `turns/SEQ.json`.
A checkpoint's id was that of its tree, a dash, and the name of the file in `left-out/` that lists what it left out.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from broker.protocol import events as e
from broker.protocol.file_change import FileChange
from broker.state.folder import SessionFolder
from broker.store import Store
from broker.workspaces.checkpoints.capture import Checkpoint
from broker.workspaces.checkpoints.compare import compare
from broker.workspaces.checkpoints.projects import Projects, load_checkpoint
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError
from tools.common.git import GitError
from tools.common.text import valid

WHOLE_TURN = "It changed at some time during the turn."
DAMAGED = "The checkpoints of an earlier turn are missing from the home, or damaged."
BATCH = 500


async def migrate(projects: Projects, store: Store, session: e.Session, last_seq: int, *, is_running: bool) -> None:
    """Moves one session's checkpoints. Repeating it after a crash is safe.

    `last_seq` is where the log ended at the upgrade. `is_running` says that a turn was under way, and that the
    workspace has just been captured to stand for its end.
    """
    old = SessionFolder(projects.home, session.id).path / "checkpoints"
    if not await store.checkpoints.file_changes(session.id, since=0, limit=1) and await projects.in_thread(old.exists):
        record = await projects.record_of(session.workspace)
        entries = await _entries(store, session.id, last_seq)
        current = load_checkpoint(record.checkpoint) if is_running and record.checkpoint else None
        async with projects.open(record) as repo:
            changes = await projects.in_thread(_Migration(old, repo, session.workspace, current, entries).run)
            await store.checkpoints.add_file_changes(session.id, changes)
    await projects.in_thread(lambda: shutil.rmtree(old, ignore_errors=True))


async def _entries(store: Store, session: str, last_seq: int) -> list[e.LogEntry]:
    """Reads the events that have checkpoints, on every branch."""
    kinds = (e.TurnStarted, e.UserMessage, e.Rewound, e.Reverted)
    entries: list[e.LogEntry] = []
    while batch := await store.entries(
        session, after=entries[-1].seq if entries else 0, before=last_seq + 1, limit=BATCH, types=kinds
    ):
        entries += batch
    return entries


class _Migration:
    """Turns one session's old checkpoints into file changes, and copies the contents that they name."""

    def __init__(
        self, old: Path, repo: CheckpointRepo, workspace: str, current: Checkpoint | None, entries: Sequence[e.LogEntry]
    ) -> None:
        self._old = old
        self._old_repo = CheckpointRepo(old / "git")
        self._repo = repo
        self._workspace = workspace
        self._current = current
        self._entries = entries

    def run(self) -> list[FileChange]:
        changes: list[FileChange] = []
        with self._old_repo.lock():  # This also mends a HEAD that a power cut has emptied.
            for entry in self._entries:
                try:
                    changes += [replace(change, seq=entry.seq) for change in self._changes_of(entry)]
                except (OSError, ValueError, GitError, NoCheckpointError):
                    changes.append(FileChange(entry.seq, "gap", note=DAMAGED))
            paths = {side.blob: each.path for each in changes for side in (each.old, each.new) if side}
            self._copy([f"{id} {Path(paths[id]).suffix!a}" for id in self._old_repo.existing(paths)])
        return changes

    def _changes_of(self, entry: e.LogEntry) -> Iterator[FileChange]:
        event = entry.event
        if isinstance(event, e.Rewound | e.Reverted):
            if event.saved and event.restores:
                changes = compare(self._old_repo, self._workspace, self._get(event.saved), self._get(event.restores))
                wanted = (each for each in changes if isinstance(event, e.Rewound) or valid(each.path) == event.path)
                yield from (replace(change, kind="undo") for change in wanted)
            return
        span = {}
        with suppress(FileNotFoundError):
            span = json.loads((self._old / "turns" / f"{entry.seq}.json").read_text())
        if span.get("wrote") and span["note"]:
            yield FileChange(0, "gap", note=span["note"])
        elif span.get("wrote"):
            changes = self._between(self._get(span["before"] or ""), span["after"])
            yield from (replace(change, kind="shared", note=WHOLE_TURN) for change in changes if change.kind != "large")

    def _between(self, before: Checkpoint, after: str | None) -> list[FileChange]:
        if after:
            return compare(self._old_repo, self._workspace, before, self._get(after))
        if self._current is None:
            raise NoCheckpointError(DAMAGED)
        self._copy([before.tree], "--revs")
        # 0.1.0 obeyed other ignore rules, so a file that either version leaves out says nothing.
        return compare(self._repo, self._workspace, before, self._current)

    def _get(self, id: str) -> Checkpoint:
        tree, _, digest = id.partition("-")
        left_out = json.loads((self._old / "left-out" / f"{int(digest, 16):016x}").read_text())
        return Checkpoint(f"{int(tree, 16):040x}", left_out)

    def _copy(self, lines: list[str], *options: str) -> None:
        if lines:
            pack = str((self._repo.path / "objects" / "pack" / "pack").absolute())
            with self._repo.syncing_folders():
                self._old_repo.run("pack-objects", "--quiet", *options, pack, input="\n".join([*lines, ""]).encode())
