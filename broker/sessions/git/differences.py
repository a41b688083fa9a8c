"""Lists how the workspace's files differ from the last commit or from the base. It blocks."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from broker.errors import NotFoundError, TooLargeError
from broker.protocol.file_change import LINK
from broker.workspaces.checkpoints.net_changes import NetChange
from broker.workspaces.checkpoints.working_files import read_file
from broker.workspaces.git.status import FileState, GitStatus, GitWorkspace
from tools.common.git import split_names
from tools.common.text import MB, valid
from tools.files.disk import EDITABLE_BYTES
from tools.files.encoding import is_binary

Scope = Literal["uncommitted", "base"]

DIFF = ("diff-index", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
RAW = re.compile(r":(\d{6}) (\d{6}) (\w+) \w+ \w\0([^\0]+)\0")
COUNTS = re.compile(r"(\d+|-)\t(\d+|-)\t([^\0]+)\0")
MISSING, SUBMODULE = "000000", "160000"
MAX_DETAILED = 300
COUNTED_BYTES = MB


@dataclass(frozen=True)
class Difference:
    """One file, as it is now against how it was."""

    path: str
    kind: FileState
    old: str | None = None
    """The id of its earlier content."""
    added: int | None = None
    """In lines; None for a binary or a large file."""
    removed: int | None = None
    is_link: bool = False
    is_committed: bool = False
    version: str = ""
    """Changes whenever the file does."""

    @property
    def name(self) -> str:
        return valid(self.path)


def differences(workspace: GitWorkspace, status: GitStatus, scope: Scope) -> list[Difference]:
    """Compares with the last commit, or with the place where the branch left its base."""
    start, base = _head_or_nothing(workspace, status), status.compared if scope == "base" else None
    if base:
        start = workspace.git.find("merge-base", base.ref, start) or start
    output = os.fsdecode(workspace.git.run(*DIFF, "-z", "--raw", "--numstat", start, *workspace.pathspecs))
    raw, position = {}, 0
    while match := RAW.match(output, position):
        raw[match[4]], position = match.groups()[:3], match.end()
    found = {path: Difference(path, "added" if it == "untracked" else it) for path, it in status.files.items()}
    if base:  # An uncommitted change may have brought a file back to how the base has it.
        found = {path: each for path, each in found.items() if status.files[path] in ("untracked", "repository")}
    for added, removed, full_path in COUNTS.findall(output, position):
        path, (old_mode, new_mode, blob) = full_path.removeprefix(workspace.prefix), raw[full_path]
        if base or path in status.files:
            more, less = (None, None) if added == "-" else (int(added), int(removed))
            old = None if old_mode in (MISSING, SUBMODULE) else blob
            kind = _kind(old_mode, new_mode, status.files.get(path))
            is_link, is_committed = LINK in (old_mode, new_mode), path not in status.files
            found[path] = Difference(path, kind, old, more, less, is_link, is_committed)
    listed = [found[path] for path in sorted(found)]
    return [*(_with_details(workspace, each) for each in listed[:MAX_DETAILED]), *listed[MAX_DETAILED:]]


def committed(workspace: GitWorkspace, status: GitStatus, changes: Iterable[NetChange]) -> set[str]:
    """Returns the paths of those of a session's changes that are in a commit. An ignored file's never are."""
    clean = [each for each in changes if each.path not in status.files and not each.is_undone]
    if not (clean and status.head):
        return set()
    tracked = set(split_names(workspace.git.run("ls-files", "-z", *workspace.pathspecs)))
    deleted = {each.path: each.old.blob for each in clean if each.old and not each.new}
    known = ""
    if deleted:
        known = workspace.git.text("cat-file", "--batch-check", input="\n".join(deleted.values()).encode())
    kept = {each.path for each in clean if each.new and workspace.prefix + each.path in tracked}
    return kept | {path for path, blob in deleted.items() if f"{blob} blob" in known}


def patch(workspace: GitWorkspace, status: GitStatus, paths: Iterable[str]) -> str:
    """Returns the uncommitted changes to those of these files that git tracks."""
    specs = [f":(literal){workspace.prefix}{path}" for path in paths]
    output = workspace.git.run(*DIFF, "--patch", "--unified=1", _head_or_nothing(workspace, status), "--", *specs)
    return valid(output.decode(errors="replace"))


def read_blob(workspace: GitWorkspace, blob: str) -> bytes:
    size = workspace.git.find("cat-file", "-s", blob)
    if size is None:
        raise NotFoundError("The repository does not have that version.")
    if int(size) > EDITABLE_BYTES:
        raise TooLargeError("Too large to compare here.")
    return workspace.git.run("cat-file", "blob", blob)


def _head_or_nothing(workspace: GitWorkspace, status: GitStatus) -> str:
    return status.head or workspace.git.text("hash-object", "-t", "tree", "--stdin")


def _kind(old_mode: str, new_mode: str, state: FileState | None) -> FileState:
    if state == "conflicted":
        return state
    if SUBMODULE in (old_mode, new_mode):
        return "repository"
    return "added" if old_mode == MISSING else "deleted" if new_mode == MISSING else "modified"


def _with_details(workspace: GitWorkspace, difference: Difference) -> Difference:
    """Adds the version, and the lines of a file that git does not know yet."""
    with suppress(OSError):
        status = os.lstat(location := workspace.folder / difference.path)
        difference = replace(difference, version=f"{status.st_ctime_ns}-{status.st_size}")
        is_uncounted = difference.kind == "added" and difference.added is None and status.st_size <= COUNTED_BYTES
        if is_uncounted and (file := read_file(location)) and not is_binary(file.content):
            lines = len(file.content.splitlines())
            return replace(difference, added=lines, removed=0, is_link=file.version.mode == LINK)
    return difference
