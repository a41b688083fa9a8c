"""Spares git the work that has been done before, by this session or by another in the same folder. It blocks.

A note beside the index names the tree that was made of it, and holds only while the index's checksum is the same.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from broker.checkpoints.git import Git, NoCheckpoint

CHECKSUM_BYTES = 20
WORTH_COPYING_BYTES = 8000
"""Of an index, which takes about 80 for each file."""
LENDERS_TRIED = 3


def note_name(workspace: str) -> str:
    return f"latest-{hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]}"


def tree_of_index(git: Git, workspace: str) -> str:
    """Writes the tree, unless the index is as it was the last time."""
    note = git.path / note_name(workspace)
    if not (tree := _noted(note, _checksum(git.path / "index"))):
        tree = git.run("write-tree", "--missing-ok").decode().strip()
        note.write_text(f"{_checksum(git.path / 'index')} {tree}")
    return tree


def start_from_another(repository: Path, notes: Iterable[Path]) -> None:
    """Copies another session's latest checkpoint as it is stored, which is far quicker than reading the files.

    Nothing is shared afterwards, so either session can be deleted.
    """
    for note in sorted(notes, key=_written_at, reverse=True)[:LENDERS_TRIED]:
        with suppress(OSError, NoCheckpoint):  # It may be deleted meanwhile.
            if _copy(note, repository):
                return


def _copy(note: Path, repository: Path) -> bool:
    with note.with_name("index").open("rb") as file:
        index, status = file.read(), os.fstat(file.fileno())
    bases = list(note.parent.glob("sharedindex.*"))  # The index is split, and has most of its entries there.
    size = len(index) + sum(base.stat().st_size for base in bases)
    if size < WORTH_COPYING_BYTES or not (tree := _noted(note, index[-CHECKSUM_BYTES:].hex())):
        return False
    packs = (repository / "objects" / "pack" / "pack").absolute()
    Git(note.parent).run("pack-objects", "--revs", "--window=0", "--quiet", str(packs), input=f"{tree}\n".encode())
    for base in bases:
        shutil.copyfile(base, repository / base.name)
    draft = repository / "index.new"
    draft.write_bytes(index)
    # Git reads again every file that is as young as the index, so the index must not seem younger than it is.
    os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
    draft.replace(repository / "index")
    return True


def _noted(note: Path, checksum: str) -> str | None:
    with suppress(OSError, ValueError):
        its_checksum, tree = note.read_text().split(" ")
        if its_checksum == checksum and len(bytes.fromhex(tree)) == CHECKSUM_BYTES:
            return tree
    return None


def _checksum(index: Path) -> str:
    """Git ends the file with it."""
    with suppress(OSError), index.open("rb") as file:
        file.seek(-CHECKSUM_BYTES, os.SEEK_END)
        return file.read().hex()
    return "none"


def _written_at(note: Path) -> float:
    with suppress(OSError):
        return note.stat().st_mtime
    return 0
