"""Makes a checkpoint: copies the workspace into the repository, and records what it left out."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from broker.workspaces.checkpoints.repository import CheckpointRepo, NoCheckpointError
from tools.common.durable import TEMP_PREFIX
from tools.common.git import GitError, GitTimeoutError, join_names, split_names
from tools.common.text import MB, human_size
from tools.files.work_tree import Head, open_work_tree

MAX_FILE_BYTES = 10 * MB
MAX_FILES = 50_000
MAX_NEW_BYTES = 500 * MB
MAX_REPOSITORIES = 200
SCAN_SECONDS = 20
PACKED_FROM = 100
"""From this many new files on, one pack is much faster to write than an object for each."""
ONE_PACK = {"core.bigFileThreshold": "1"}
NULL_ID = "0" * 40
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

LeftOutReason = Literal["ignored", "home", "large", "repository", "unreadable"]


class CaptureLimitError(NoCheckpointError):
    """The workspace is too large or too slow for checkpoints, so trying again at once would only cost time."""


@dataclass
class Checkpoint:
    tree: str = EMPTY_TREE
    left_out: dict[str, LeftOutReason] = field(default_factory=dict)
    """Why each path was left out. A folder's path ends in a slash."""
    large: dict[str, str] = field(default_factory=dict)
    """The size and time of each file that is too large, which show whether it changed."""
    heads: dict[str, Head] = field(default_factory=dict)
    """What each repository has checked out, by the path of its folder."""

    def why_left_out(self, path: str) -> LeftOutReason | None:
        places = (path, *(path[: at + 1] for at, character in enumerate(path) if character == "/"))
        return next((self.left_out[place] for place in places if place in self.left_out), None)


def capture(repo: CheckpointRepo, workspace: str, home: str | None, indexed_tree: str | None = None) -> Checkpoint:
    """Records the workspace as it is now. `home` is the path of Moorage's home, if that lies in it, and is left out.

    `indexed_tree` is the result of the capture just before, if that is known. With no change, nothing is then written.
    """
    if not os.path.isdir(workspace) or os.path.islink(workspace):
        return Checkpoint()
    index = repo.index_of(workspace)
    repo = replace(repo, work_tree=workspace, index=index)
    # One capture of a workspace runs at a time, so a lock is what a crash has left.
    index.with_suffix(".lock").unlink(missing_ok=True)
    try:
        try:
            return _Capture(repo, workspace, home).run(indexed_tree)
        except GitTimeoutError:
            raise
        except GitError:  # A file changed while git read it, or the index is damaged.
            index.unlink(missing_ok=True)
            return _Capture(repo, workspace, home).run()
    except GitTimeoutError as error:
        raise CaptureLimitError(f"No checkpoint was made: to read the workspace, {error}.") from None


class _Capture:
    def __init__(self, repo: CheckpointRepo, workspace: str, home: str | None) -> None:
        self._repo = repo
        self._workspace = workspace
        self._home = f"{home}/" if home else None
        self._checkpoint = Checkpoint(left_out={self._home: "home"} if self._home else {})
        self._listed: set[str] = set()
        self._to_store: list[str] = []
        """The files that git has to read."""
        self._bytes_to_store = 0
        self._nested: list[str] = []
        """The repositories that have yet to be listed."""
        self._repositories = 0
        self._is_real_folder = cache(lambda folder: os.path.realpath(folder) == folder)

    def run(self, indexed_tree: str | None = None) -> Checkpoint:
        repo = self._repo
        with repo.start("ls-files", "-z") as indexed, repo.start("diff-files", "-z", "--name-only") as touched:
            names = self._list("")
            known, changed = (set(split_names(each.finish(SCAN_SECONDS))) for each in (indexed, touched))
        unchanged = known - changed
        # A file that has just become ignored is read once more, so that its last change can be taken back.
        pending = (names | changed) - unchanged
        while pending:
            for path in sorted(pending):
                self._add_path(path)
            nested, self._nested = self._nested, []
            pending = {name for folder in nested for name in self._list(f"{folder}/")} - known
        gone = known - (unchanged & self._listed) - set(self._to_store)
        self._leave_out_those_that_exist(gone - changed)
        if indexed_tree and known and not (gone or self._to_store):  # With nothing known, the index may be lost.
            return replace(self._checkpoint, tree=indexed_tree)
        with repo.changing_index() as draft:
            self._update_index(draft, gone)
            self._checkpoint.tree = draft.run("write-tree", "--missing-ok").decode().strip()
        return self._checkpoint

    def _list(self, prefix: str) -> set[str]:
        """Asks git for the files of the workspace, or of a repository in it."""
        with open_work_tree(Path(self._workspace, prefix), SCAN_SECONDS) as tree:
            listing = tree.listing()
        if tree.head:
            self._checkpoint.heads[prefix] = tree.head
        self._checkpoint.left_out |= dict.fromkeys(self._outside_home(prefix, listing.ignored), "ignored")
        self._checkpoint.left_out |= dict.fromkeys(self._outside_home(prefix, listing.unreadable), "unreadable")
        names = {name.rstrip("/") for name in self._outside_home(prefix, listing.files)}
        self._listed |= names
        if len(self._listed) > MAX_FILES:
            raise CaptureLimitError(
                f"No checkpoint was made: the workspace has over {MAX_FILES:,} files that are not ignored."
            )
        return names

    def _outside_home(self, prefix: str, names: Iterable[str]) -> Iterable[str]:
        paths = (prefix + name for name in names) if prefix else names
        return (path for path in paths if not path.startswith(self._home)) if self._home else paths

    def _add_path(self, path: str) -> None:
        """Adds a new or changed path to the files to store, or records why it is left out."""
        absolute, left_out = f"{self._workspace}/{path}", self._checkpoint.left_out
        folder, _, name = absolute.rpartition("/")
        if name.startswith(TEMP_PREFIX) or not self._is_real_folder(folder):
            return
        try:
            status = os.lstat(absolute)
        except OSError as error:
            if isinstance(error, PermissionError):
                left_out[path] = "unreadable"
            return
        if stat.S_ISDIR(status.st_mode):
            self._add_folder(path)
        elif not (stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(absolute, os.R_OK))):
            left_out[path] = "unreadable"
        elif status.st_size > MAX_FILE_BYTES:
            left_out[path] = "large"
            self._checkpoint.large[path] = f"{status.st_size} {status.st_mtime_ns}"
        else:
            self._to_store.append(path)
            self._bytes_to_store += status.st_size

    def _add_folder(self, path: str) -> None:
        """Handles a folder that git listed: a repository, a submodule, or a folder where a file was."""
        if os.path.lexists(f"{self._workspace}/{path}/.git") and self._repositories < MAX_REPOSITORIES:
            self._repositories += 1
            self._nested.append(path)
        elif not any(name.startswith(f"{path}/") for name in self._listed) and os.listdir(f"{self._workspace}/{path}"):
            self._checkpoint.left_out.setdefault(f"{path}/", "repository")

    def _leave_out_those_that_exist(self, unlisted: Iterable[str]) -> None:
        """Marks unchanged files that git no longer lists as left out, so that they don't count as deleted."""
        for path in unlisted:
            if not self._checkpoint.why_left_out(path):
                self._checkpoint.left_out[path] = "unreadable"

    def _update_index(self, repo: CheckpointRepo, gone: set[str]) -> None:
        if self._bytes_to_store > MAX_NEW_BYTES:
            raise CaptureLimitError(
                f"No checkpoint was made: the workspace has over {human_size(MAX_NEW_BYTES)} to copy."
            )
        if gone:
            repo.run("update-index", "-z", "--index-info", input=join_names(f"0 {NULL_ID}\t{it}" for it in gone))
        if self._to_store:
            arguments = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            settings = ONE_PACK if len(self._to_store) >= PACKED_FROM else {}
            repo.run(*arguments, input=join_names(self._to_store), settings=settings)
