"""Measures a home's files by kind and by session. It reads every folder, so call it in a thread."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from broker.state.folder import SessionFolder, sessions_in
from broker.store.backup import CHECKPOINTS, WORKTREES
from broker.store.database import sqlite
from tools.browser.connections.local import PROFILE
from tools.common.folders import size_of

SECONDS = 20

Kind = Literal[
    "conversations",
    "checkpoints",
    "outputs",
    "artifacts",
    "temporary",
    "worktrees",
    "browser",
    "copies",
    "unowned",
    "other",
]


@dataclass
class HomeSizes:
    free_on_disk: int
    kinds: Counter[Kind] = field(default_factory=Counter)
    sessions: Counter[str] = field(default_factory=Counter)
    is_partial: bool = False
    """Whether the time ran out before all was counted."""


def measure(home: Path, unowned: Collection[Path], *, is_postgres: bool) -> HomeSizes:
    """Measures all but the database, which knows its own size. A SQLite file that is not in use counts as `other`."""
    deadline = time.monotonic() + SECONDS
    sizes = HomeSizes(shutil.disk_usage(home).free)
    sizes.kinds["unowned"] = sum(size_of(path, deadline) for path in unowned)
    # The worktrees go last, since they can have the most files by far.
    for path in sorted(_entries(home), key=lambda it: (it.name == WORKTREES, it == sessions_in(home))):
        if path == sessions_in(home):
            for session in set(_entries(path)).difference(unowned):
                _add_session(sizes, SessionFolder(home, session.name), deadline)
        elif path.name == CHECKPOINTS:
            sizes.kinds["checkpoints"] += sum(size_of(it, deadline) for it in set(_entries(path)).difference(unowned))
        elif path in unowned:
            continue
        elif is_postgres or path.name not in (sqlite.FILE, f"{sqlite.FILE}-wal"):
            sizes.kinds[_kind_of(path)] += size_of(path, deadline)
    sizes.is_partial = time.monotonic() > deadline
    return sizes


def _add_session(sizes: HomeSizes, folder: SessionFolder, deadline: float) -> None:
    kinds: dict[Path, Kind] = {
        folder.outputs: "outputs",
        folder.artifacts: "artifacts",
        folder.fitted: "artifacts",
        folder.temporary: "temporary",
    }
    for path in _entries(folder.path) if time.monotonic() < deadline else ():
        size = size_of(path, deadline)
        sizes.kinds[kinds.get(path, "other")] += size
        sizes.sessions[folder.session] += size


def _kind_of(path: Path) -> Kind:
    kinds: dict[str, Kind] = {WORKTREES: "worktrees", PROFILE: "browser"}
    return "copies" if path.match(sqlite.COPIES) else kinds.get(path.name, "other")


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in os.listdir(folder)]
    return []
