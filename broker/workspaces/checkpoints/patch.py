"""Counts the lines of changes, and writes them as a patch."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from broker.protocol.file_change import FileVersion
from broker.workspaces.checkpoints.net_changes import NetChange
from broker.workspaces.checkpoints.repository import INDEXES, SECONDS, CheckpointRepo
from tools.common.git import join_names

COUNTS = re.compile(rb"(\d+)\t(\d+)\t(\d+)\0")


def with_line_counts(repo: CheckpointRepo, changes: Sequence[NetChange]) -> list[NetChange]:
    if not changes:
        return []
    old = _numbered_tree(repo, (change.old for change in changes))
    new = _numbered_tree(repo, (change.new for change in changes))
    counted = list(changes)
    for added, removed, place in COUNTS.findall(repo.run("diff-tree", "-z", "--no-renames", "--numstat", old, new)):
        counted[int(place)] = replace(changes[int(place)], added=int(added), removed=int(removed))
    return counted


def write_patch(repo: CheckpointRepo, changes: Sequence[NetChange]) -> BinaryIO:
    """Returns an open temporary file that `git apply` takes, binary files included."""
    with TemporaryDirectory(dir=repo.path / INDEXES) as scratch:
        old = _tree(replace(repo, index=Path(scratch, "old")), ((change.path, change.old) for change in changes))
        new = _tree(replace(repo, index=Path(scratch, "new")), ((change.path, change.new) for change in changes))
        arguments = ("diff-tree", "-r", "--no-renames", "--patch", "--binary", old, new)
        with Path(scratch, "patch").open("wb") as file, repo.start(*arguments, output=file) as process:
            process.finish(SECONDS)
        return Path(scratch, "patch").open("rb")


def _numbered_tree(repo: CheckpointRepo, versions: Iterable[FileVersion | None]) -> str:
    """Writes a tree that names each file by its index in the list, since an absolute path fits into no tree."""
    return repo.add_tree((each.mode, each.blob, str(place)) for place, each in enumerate(versions) if each)


def _tree(repo: CheckpointRepo, files: Iterable[tuple[str, FileVersion | None]]) -> str:
    entries = (f"{version.mode} {version.blob}\t{path}" for path, version in files if version)
    repo.run("update-index", "-z", "--index-info", input=join_names(entries))
    return repo.run("write-tree").decode().strip()
