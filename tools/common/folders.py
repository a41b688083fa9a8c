"""Measures and removes folders. Call these functions in a thread."""

import itertools
import math
import os
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 512
MAX_MEASURED_FILES = 1_000_000


def size_of(path: Path, deadline: float = math.inf) -> int:
    """Returns the disk space that a file or a folder takes. It stops counting at a time of the monotonic clock."""
    total = 0
    inner = (os.path.join(parent, name) for parent, folders, files in os.walk(path) for name in (*folders, *files))
    for each in itertools.islice(itertools.chain([str(path)], inner), MAX_MEASURED_FILES):
        with suppress(OSError):
            total += os.lstat(each).st_blocks * BLOCK_BYTES
        if time.monotonic() > deadline:
            break
    return total


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove_all(path: Path) -> None:
    """Removes a file, a link or a folder, even one with read-only folders in it, as Go's and Bazel's caches have."""
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        inner = (Path(parent, name) for parent, folders, _ in os.walk(path) for name in folders)
        for folder in filter(is_folder, itertools.chain([path], inner)):  # Each is opened up before it is entered.
            with suppress(OSError):
                folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
