"""Packs the projects' repositories in the background, and removes what no session needs any more."""

import asyncio
import logging
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from broker.errors import StoreUnavailableError
from broker.protocol.file_change import PLAIN
from broker.store.backup import lock_out_backups
from broker.store.checkpoint_store import CheckpointStore
from broker.store.checkpoints import RELEASED
from broker.workspaces.checkpoints.projects import Projects, load_checkpoint
from broker.workspaces.checkpoints.repository import INDEXES, TREE, CheckpointRepo, NoCheckpointError
from tools.common import durable
from tools.common.folders import size_of
from tools.common.git import GitError, GitProcess

log = logging.getLogger(__name__)

DELAY_SECONDS = 2
SECONDS = 1800
MAX_LOOSE_OBJECTS = 1000
MAX_PACKS = 10
MIN_LOOSE_KIB = 1000
# One thread leaves the other cores to the sessions.
SETTINGS = {"pack.threads": "1", "pack.windowMemory": "100m", "pack.compression": "6"}
REPACK = ("repack", "-a", "-d", "-n", "--quiet", "--no-write-bitmap-index")
PRUNE = ("prune", "--expire=now")


class Packer:
    def __init__(self, projects: Projects, store: CheckpointStore) -> None:
        self._projects = projects
        self._store = store
        self._due: dict[str, bool] = {}
        """The projects to pack. True means that a session was deleted, so packing is due whatever the sizes."""
        self._task: asyncio.Task[None] | None = None
        self._process: GitProcess | None = None
        self._is_closed = False

    def schedule(self, project: str, *, has_garbage: bool = False) -> None:
        self._due[project] = has_garbage or self._due.get(project, False)
        if not (self._is_closed or (self._task and not self._task.done())):
            self._task = asyncio.create_task(self._run())

    async def idle(self) -> None:
        """Returns once nothing is due."""
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def gain(self, project: str, sessions: Collection[str], workspaces: Collection[str]) -> int:
        """Returns about how many bytes packing would free if these sessions and workspaces needed nothing."""
        repo = CheckpointRepo(self._projects.root / project)
        records = await self._store.workspace_records_of(project)
        blobs = await self._store.needed_blobs(project, without=sessions)

        def measure() -> int:
            kept = (it.checkpoint for it in records if it.checkpoint and it.workspace not in workspaces)
            with repo.lock():
                ids = repo.existing([*(load_checkpoint(it).tree for it in kept), *blobs])
                listed = "".join(f"{id}\n" for id in ids).encode()
                needed = int(repo.run("rev-list", "--objects", "--disk-usage", "--stdin", input=listed)) if ids else 0
                return max(size_of(repo.path / "objects") - needed, 0)

        try:
            return await self._projects.in_thread(measure)
        except NoCheckpointError:
            return 0

    async def close(self) -> None:
        self._is_closed = True
        if self._process:
            self._process.stop()  # Git removes nothing before its new pack is whole.
        if self._task:
            self._task.cancel()
        await self.idle()

    async def _run(self) -> None:
        while self._due:
            await asyncio.sleep(DELAY_SECONDS)
            due, self._due = self._due, {}
            for project, has_garbage in due.items():
                try:
                    if not await self._pack(project, has_garbage):
                        self.schedule(project, has_garbage=True)
                except (NoCheckpointError, StoreUnavailableError) as error:
                    log.warning("Checkpoints could not be packed: %s", error.message)

    async def _pack(self, project: str, has_garbage: bool) -> bool:
        """Packs a project's repository. Returns False if a backup or a session is in the way, to be tried again."""
        repo, in_thread = CheckpointRepo(self._projects.root / project), self._projects.in_thread
        has_grown = await in_thread(lambda: _is_worth_packing(repo))
        if not (has_garbage or has_grown):
            return True
        if not (backup_lock := await in_thread(lambda: lock_out_backups(self._projects.home))):
            return False
        with backup_lock:
            if has_grown and await in_thread(lambda: _has_room_for_a_copy(repo)):
                # This is the slow part. It removes no contents, so the sessions go on meanwhile.
                with await in_thread(repo.lock):
                    await self._mark_needed(repo, project, is_exclusive=False)
                await in_thread(lambda: self._git(repo, [backup_lock], *REPACK, "--keep-unreachable"))
            if not (exclusive_lock := await in_thread(lambda: _try_exclusive_lock(repo))):
                return False
            with exclusive_lock:
                if await self._mark_needed(repo, project, is_exclusive=True):
                    await in_thread(lambda: self._drop_unneeded(repo, [backup_lock, exclusive_lock]))
                else:
                    await in_thread(lambda: shutil.rmtree(repo.path))
        return True

    async def _mark_needed(self, repo: CheckpointRepo, project: str, *, is_exclusive: bool) -> bool:
        """Points a ref at all that is still needed. Returns whether any session uses the project."""
        if is_exclusive:
            await self._store.delete_unused_workspace_records(project)
        records = await self._store.workspace_records_of(project)
        blobs = await self._store.needed_blobs(project)

        def write() -> None:
            trees = {load_checkpoint(record.checkpoint).tree for record in records if record.checkpoint}
            if is_exclusive:
                trees |= _indexed_trees(repo, [it.workspace for it in records if it.checkpoint != RELEASED])
            _write_root(repo, trees, blobs)

        await self._projects.in_thread(write)
        return bool(records)

    def _drop_unneeded(self, repo: CheckpointRepo, locks: list[BinaryIO]) -> None:
        if not _has_room_for_a_copy(repo):
            self._git(repo, locks, *PRUNE)  # It needs no room, and may make enough.
        try:
            self._git(repo, locks, *REPACK)
        finally:
            self._git(repo, locks, *PRUNE)  # It also removes a pack that did not fit.

    def _git(self, repo: CheckpointRepo, locks: list[BinaryIO], *arguments: str) -> None:
        """Runs git, which inherits the locks because it may outlive a server that is killed."""
        for leftover in repo.path.glob("objects/pack/.tmp-*"):  # of a git that was stopped
            leftover.unlink()
        with repo.start(*arguments, settings=SETTINGS, pass_fds=[lock.fileno() for lock in locks]) as process:
            self._process = process
            if not self._is_closed:
                process.finish(SECONDS)
        durable.sync_folder(repo.path / "objects" / "pack")


def _is_worth_packing(repo: CheckpointRepo) -> bool:
    """Returns whether enough is loose. Packing rewrites the whole repository, so it waits for a tenth of that."""
    with repo.lock():
        lines = repo.run("count-objects", "-v").decode().splitlines()
    counts = {name: int(count) for name, _, count in (line.partition(": ") for line in lines)}
    is_large = counts["size"] > max(MIN_LOOSE_KIB, counts["size-pack"] // 10)
    return is_large or counts["count"] > MAX_LOOSE_OBJECTS or counts["packs"] > MAX_PACKS


def _has_room_for_a_copy(repo: CheckpointRepo) -> bool:
    disk = shutil.disk_usage(repo.path)
    return not disk.total or disk.free > size_of(repo.path / "objects")  # Some shared folders tell no sizes.


def _try_exclusive_lock(repo: CheckpointRepo) -> BinaryIO | None:
    with suppress(BlockingIOError):
        return repo.lock(exclusive=True)
    return None


def _indexed_trees(repo: CheckpointRepo, workspaces: Collection[str]) -> set[str]:
    """Returns the trees of the workspaces' indexes, and removes every other file from the indexes' folder."""
    indexes, trees = set(map(repo.index_of, workspaces)), set()
    for path in sorted((repo.path / INDEXES).iterdir(), reverse=True):  # A stale lock goes before its index.
        with suppress(GitError):
            if path in indexes:
                trees.add(replace(repo, index=path).run("write-tree").decode().strip())
                continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    durable.sync_folder(repo.path / INDEXES)  # An older index may name contents that are about to be removed.
    return trees


def _write_root(repo: CheckpointRepo, trees: set[str], blobs: Mapping[str, str]) -> None:
    """Points a ref at one tree that holds them all. Git pairs contents for its deltas by the ends of their names."""
    existing = repo.existing([*trees, *blobs])
    entries = [(TREE, id, id) for id in trees & existing]
    entries += [(PLAIN, id, f"{id}-{os.path.basename(path)}") for id, path in blobs.items() if id in existing]
    with repo.syncing_folders():
        root = repo.add_tree(entries)
    durable.write(repo.path / "refs" / "keep", f"{root}\n".encode())
