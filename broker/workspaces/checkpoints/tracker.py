"""Tracks the writers of each workspace, and makes a checkpoint whenever one starts or stops.

So the same writers ran for the whole time between two checkpoints, and what differs between those is theirs. What
changes while there is no writer is the person's, and is not recorded.
"""

import asyncio
import json
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from pathlib import PurePath

from broker.errors import StoreUnavailableError
from broker.protocol.file_change import FileChange
from broker.store.checkpoint_store import CheckpointStore
from broker.store.checkpoints import WorkspaceRecord
from broker.workspaces.checkpoints.authors import WorkspaceWriter, WriterKind, attribute
from broker.workspaces.checkpoints.capture import EMPTY_TREE, CaptureLimitError, Checkpoint, capture
from broker.workspaces.checkpoints.compare import compare
from broker.workspaces.checkpoints.moves import mark_moves
from broker.workspaces.checkpoints.projects import Projects, dump_checkpoint, load_checkpoint
from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError

log = logging.getLogger(__name__)

STORE_RETRY_SECONDS = 0.5

Key = tuple[str, WriterKind, str]
Attributed = list[tuple[str, FileChange]]


class Tracker:
    def __init__(self, projects: Projects, store: CheckpointStore, on_growth: Callable[[str], None]) -> None:
        self.store_problem: str | None = None
        """Why a checkpoint waits for the database, while one does."""
        self._projects = projects
        self._store = store
        self._on_growth = on_growth
        self._wanted: dict[Key, WorkspaceWriter] = {}
        """The writers from the next checkpoint on."""
        self._active: dict[str, list[WorkspaceWriter]] = {}
        """By workspace, the writers since its last checkpoint."""
        self._known_writes: list[set[str]] = []
        self._limit_errors: dict[str, str] = {}
        """By workspace, why no checkpoint is tried for now."""
        self._indexed_trees: dict[str, str] = {}
        """By workspace, the tree that its index holds. It is not known after a restart or a failure."""
        self._failures: Counter[str] = Counter()
        self._queued: dict[str, asyncio.Task[None]] = {}
        self._latest: dict[str, asyncio.Task[None]] = {}
        self._is_closing = False

    def resume(self, writers: Iterable[WorkspaceWriter]) -> None:
        """Takes over the writers that an earlier server left."""
        for writer in writers:
            self._wanted[writer.key] = replace(writer, was_restarted=False)
            self._active.setdefault(writer.workspace, []).append(replace(writer, was_restarted=True))

    def writers_of(self, session: str) -> list[WorkspaceWriter]:
        """Lists a session's writers, with those that have ended and whose last changes are not recorded yet."""
        active = {writer.key: writer for writers in self._active.values() for writer in writers}
        return [writer for writer in (active | self._wanted).values() if writer.session == session]

    async def mask_commands(self, mask: Callable[[str], str]) -> None:
        """Removes a purged text from the writers' commands, here and in the database."""
        for key, writer in self._wanted.items():
            self._wanted[key] = replace(writer, command=mask(writer.command))
        for writers in self._active.values():
            writers[:] = [replace(writer, command=mask(writer.command)) for writer in writers]
        await self._store.mask_writers_commands(mask)

    def is_newest(self, key: Key) -> bool:
        """Says whether this writer runs, and began after all the others that do."""
        return key in self._wanted and all(each.since <= self._wanted[key].since for each in self._wanted.values())

    async def start(self, writer: WorkspaceWriter) -> None:
        """Adds a writer, and returns once the files are recorded as it finds them. Adding it again does nothing."""
        known = self._wanted.get(writer.key)
        if not (known and known.seq == writer.seq):
            await self._change(writer.workspace, add=writer)

    async def stop(self, writers: Collection[WorkspaceWriter], successor: WorkspaceWriter | None = None) -> None:
        """Removes writers of one workspace, and returns once their changes are recorded."""
        for workspace in {writer.workspace for writer in writers}:
            await self._change(workspace, remove=writers, add=successor)

    async def flush(self, paths: Iterable[str], *, skip: str | None = None) -> None:
        """Records the changes so far, in each workspace that has writers and lies in or around one of the paths."""
        busy = {*self._active, *(writer.workspace for writer in self._wanted.values() if writer.kind != "person")}
        tasks = {self._schedule(each) for path in paths for each in busy - {skip} if overlap(each, path)}
        if tasks:
            await asyncio.wait(tasks)

    @asynccontextmanager
    async def known_write(self, places: Collection[str]) -> AsyncIterator[set[str]]:
        """Wraps a write whose author is known. Paths that the block adds to the yielded set go to no writer.

        A path that ends in a slash stands for all below it.
        """
        await self.flush(places)
        paths: set[str] = set()
        self.add_known(paths)
        try:
            yield paths
            await self.flush(places)
        finally:
            self.remove_known(paths)

    def add_known(self, paths: set[str]) -> None:
        """Gives the changes of these paths to no writer, until `remove_known` gets the same set."""
        self._known_writes.append(paths)

    def remove_known(self, paths: set[str]) -> None:
        self._known_writes = [each for each in self._known_writes if each is not paths]

    def warm_up(self, workspace: str) -> None:
        """Starts a checkpoint in the background, so that the next command does not wait for the whole of it."""
        if self._failures[workspace] < 2:  # From then on, commands don't wait for the next attempt.
            self._limit_errors.pop(workspace, None)
        self._schedule(workspace, is_retry=True)

    async def checkpoint(self, workspace: str) -> None:
        """Makes a checkpoint now, whether or not the workspace has writers."""
        await asyncio.wait([self._schedule(workspace)])

    async def close(self) -> None:
        self._is_closing = True
        while self._latest:
            await asyncio.wait(self._latest.values())

    async def _change(
        self, workspace: str, *, add: WorkspaceWriter | None = None, remove: Collection[WorkspaceWriter] = ()
    ) -> None:
        is_person_only = all(writer.kind == "person" for writer in (*remove, *filter(None, [add])))
        await self.flush([workspace], skip=None if is_person_only else workspace)
        for writer in remove:
            self._wanted.pop(writer.key, None)
        if add:
            self._wanted[add.key] = add
        if not is_person_only:
            task = self._schedule(workspace)
            active = {writer.key for writer in self._active.get(workspace, ())}
            if add or any(writer.key in active for writer in remove):
                await asyncio.wait([task])

    def _schedule(self, workspace: str, *, is_retry: bool = False) -> asyncio.Task[None]:
        """Returns the task of a checkpoint that has not begun yet. All who ask before it begins share it."""
        earlier = self._latest.get(workspace)

        async def run() -> None:
            if earlier:
                await asyncio.wait([earlier])
            del self._queued[workspace]
            try:
                await self._checkpoint_until_stored(workspace, is_retry)
            except Exception:
                log.exception("A checkpoint of %s failed", workspace)
            finally:
                if self._latest[workspace] is asyncio.current_task():
                    del self._latest[workspace]

        if workspace not in self._queued:
            self._queued[workspace] = self._latest[workspace] = asyncio.create_task(run())
        return self._queued[workspace]

    async def _checkpoint_until_stored(self, workspace: str, is_retry: bool) -> None:
        while True:
            try:
                await self._checkpoint(workspace, is_retry)
            except StoreUnavailableError as error:
                self.store_problem = error.message
                if self._is_closing:
                    return
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                self.store_problem = None
                return

    async def _checkpoint(self, workspace: str, is_retry: bool) -> None:
        wanted = [each for each in self._wanted.values() if each.workspace == workspace and each.kind != "person"]
        record = await self._projects.record_of(workspace)
        writers = json.dumps([asdict(writer) for writer in wanted])
        try:
            if workspace in self._limit_errors and not is_retry:
                raise NoCheckpointError(self._limit_errors[workspace])
            async with self._projects.open(record) as repo:
                checkpoint, changes = await self._capture(repo, record)
                updated = replace(record, checkpoint=checkpoint, writers=writers)
                if updated != record:
                    await self._store.save_checkpoint(updated, changes)
        except NoCheckpointError as error:
            if isinstance(error, CaptureLimitError):
                self._limit_errors[workspace] = error.message
                self._failures[workspace] += 1
            affected = {(each.session, each.seq) for each in (*self._active.get(workspace, ()), *wanted)}
            gaps = [(session, FileChange(seq, "gap", note=error.message)) for session, seq in affected]
            await self._store.save_checkpoint(replace(record, checkpoint=None, writers=writers), gaps)
        else:
            self._limit_errors.pop(workspace, None)
            self._failures.pop(workspace, None)
            if checkpoint != record.checkpoint:
                self._on_growth(record.project)
        if wanted:
            self._active[workspace] = wanted
        else:
            self._active.pop(workspace, None)

    async def _capture(self, repo: CheckpointRepo, record: WorkspaceRecord) -> tuple[str, Attributed]:
        """Makes a checkpoint, and returns its stored form and the changes since the last one."""
        workspace, projects = record.workspace, self._projects
        indexed_tree = self._indexed_trees.pop(workspace, None)

        def take() -> Checkpoint:
            projects.require_supported(workspace)
            return capture(repo, workspace, projects.home_inside(workspace), indexed_tree)

        # Writers that start or stop during the capture count too.
        writers, known_writes = self._writers(), list(self._known_writes)
        checkpoint = await projects.in_thread(take)
        writers |= self._writers()
        known = set[str]().union(*known_writes, *self._known_writes)
        stored = record.checkpoint if workspace in self._active else None

        def changes() -> Attributed:
            if not stored:
                return []
            before = load_checkpoint(stored)
            found = compare(repo, workspace, before, checkpoint)
            trees = tuple(path for path in known if path.endswith("/"))
            located = ((change, os.path.join(workspace, change.path)) for change in found)
            unknown = [change for change, path in located if path not in known and not path.startswith(trees)]
            nearby = [writer for writer in writers if overlap(writer.workspace, workspace)]
            return list(attribute(mark_moves(unknown, workspace, before, nearby), workspace, writers))

        result = await projects.in_thread(lambda: (dump_checkpoint(checkpoint), changes()))
        if checkpoint.tree != EMPTY_TREE:  # A folder that is missing for now has left its index as it was.
            self._indexed_trees[workspace] = checkpoint.tree
        return result

    def _writers(self) -> set[WorkspaceWriter]:
        persons = (writer for writer in self._wanted.values() if writer.kind == "person")
        return {*persons, *(writer for writers in self._active.values() for writer in writers)}


def overlap(one: str, other: str) -> bool:
    """Returns whether two paths are the same, or one lies in the other."""
    return PurePath(one).is_relative_to(other) or PurePath(other).is_relative_to(one)
