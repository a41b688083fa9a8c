"""Finds the files of a home that nothing needs: caches, and what a crash has left. Call these in a thread."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from broker.state.folder import SessionFolder
from broker.store.database import sqlite
from tools.browser.connections.local import CACHES, PROFILE
from tools.common import durable
from tools.common.folders import remove_all

ABANDONED_SECONDS = 86_400
"""A temporary file that has not been written to for so long belongs to no running program."""
DISCARDED = f"{durable.TEMP_PREFIX}discarded-"


def browser_caches(home: Path) -> list[Path]:
    return [path for pattern in CACHES for path in (home / PROFILE).glob(pattern)]


def leftovers(home: Path, idle_sessions: Iterable[str]) -> Iterator[Path]:
    yield from home.glob(f"{DISCARDED}*")
    temporary = [*home.glob(durable.TEMP_PREFIX + "[0-9a-f]" * 12), *home.glob(sqlite.PARTIAL_COPIES)]
    for folder in (SessionFolder(home, id) for id in idle_sessions):
        if folder.fitted.exists():
            yield folder.fitted
        temporary += folder.artifacts.glob(f"{durable.TEMP_PREFIX}*")
    for path in temporary:
        with suppress(OSError):
            if path.lstat().st_mtime < time.time() - ABANDONED_SECONDS:
                yield path


def discard(home: Path, path: Path) -> None:
    """Removes a part of the home so that a crash leaves it whole or gone. What is left then counts as a leftover."""
    aside = home / f"{DISCARDED}{durable.new_temp_name()}"
    with suppress(FileNotFoundError):
        path.rename(aside)
        durable.sync_folder(home)
    remove_all(aside)
