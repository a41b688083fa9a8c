"""What differs between two checkpoints. It blocks."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Literal

from broker.checkpoints.capture import NOTHING, LeftOut, Reason, reason_for
from broker.checkpoints.git import Git
from tools.text import valid

LINK, PROGRAM, PLAIN, SUBMODULE = "120000", "100755", "100644", "160000"

_RAW = re.compile(r":(\d{6}) (\d{6}) (\w{40}) (\w{40}) \w\0([^\0]+)\0")
_COUNTS = re.compile(r"(\d+|-)\t(\d+|-)\t([^\0]+)\0")


@dataclass(frozen=True)
class Checkpoint:
    id: str
    tree: str
    left_out: LeftOut


@dataclass(frozen=True)
class Version:
    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    old: Version | None
    new: Version | None
    added: int | None = None
    """In lines; None for a binary file."""
    removed: int | None = None
    left_out: Reason | None = None
    """Set if the file only seems to come or go, because one of the checkpoints has left it out."""

    @property
    def name(self) -> str:
        """The path as valid text, which not every file's name is."""
        return valid(self.path)

    @property
    def kind(self) -> Literal["added", "deleted", "modified"]:
        return "added" if self.old is None else "deleted" if self.new is None else "modified"


def changes(git: Git, before: Checkpoint, after: Checkpoint, *, counted: bool = True) -> list[Change]:
    if before.tree == after.tree:
        return []
    formats = ("--raw", "--numstat") if counted else ("--raw",)
    output = os.fsdecode(git.run("diff-tree", "-r", "-z", "--no-renames", *formats, before.tree, after.tree))
    found, end = {}, 0
    while raw := _RAW.match(output, end):
        old_mode, new_mode, old_blob, new_blob, path = raw.groups()
        old, new, end = _version(old_mode, old_blob), _version(new_mode, new_blob), raw.end()
        if old or new:
            left_out = None if old and new else reason_for((after if old else before).left_out, path)
            found[path] = Change(path, old, new, left_out=left_out)
    for added, removed, path in _COUNTS.findall(output, end):
        if path in found and added != "-":
            found[path] = replace(found[path], added=int(added), removed=int(removed))
    return list(found.values())


def touched(git: Git, pairs: Iterable[tuple[str, str]]) -> set[str]:
    """The paths that differ within any of these pairs of trees."""
    lines = "".join(f"{before} {after}\n" for before, after in pairs)
    output = git.run("diff-tree", "-r", "-z", "--no-renames", "--stdin", input=lines.encode())
    return {raw[5] for raw in _RAW.finditer(os.fsdecode(output))}


def patch(git: Git, before: Checkpoint, wanted: Sequence[Change]) -> BinaryIO:
    """An open temporary file that `git apply` takes, binary files included."""
    in_order = sorted(wanted, key=lambda change: change.new is not None)
    versions = ((change.new or Version("0", NOTHING), change.path) for change in in_order)
    entries = "".join(f"{version.mode} {version.blob}\t{path}\0" for version, path in versions)
    with tempfile.TemporaryDirectory(dir=git.path) as scratch:
        git = replace(git, index=Path(scratch, "index"))
        git.run("read-tree", before.tree)
        git.run("update-index", "-z", "--index-info", input=os.fsencode(entries))
        with Path(scratch, "patch").open("wb") as file:
            git.run("diff-index", "--cached", "--no-renames", "--patch", "--binary", before.tree, output=file)
        return Path(scratch, "patch").open("rb")


def _version(mode: str, blob: str) -> Version | None:
    return None if blob == NOTHING or mode == SUBMODULE else Version(mode, blob)
