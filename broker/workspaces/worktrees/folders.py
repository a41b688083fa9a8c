"""Measures, moves and removes the folders of worktrees."""

import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 512
MAX_MEASURED_FILES = 1_000_000


def size_of(folder: Path) -> int:
    """Returns the disk space that a folder takes."""
    total = 0
    paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    for path in itertools.islice(paths, MAX_MEASURED_FILES):
        with suppress(OSError):
            total += os.lstat(path).st_blocks * BLOCK_BYTES
    return total


def programs_in(folder: Path) -> Iterator[str]:
    """Yields the name of each program whose working folder lies in this one."""
    import psutil

    for process in psutil.process_iter(["cwd", "name"]):
        if (cwd := process.info["cwd"]) and Path(cwd).is_relative_to(folder):
            yield process.info["name"]


def move_aside(path: Path, target: Path) -> None:
    """Moves a file or a folder. If the target's name is taken, it gets a number."""
    target.parent.mkdir(parents=True, exist_ok=True)
    numbered = (target.with_name(f"{target.name}.{number}") for number in itertools.count(2))
    path.rename(next(each for each in itertools.chain([target], numbered) if not os.path.lexists(each)))


def move_into(source: Path, target: Path) -> None:
    """Moves a folder's contents into another, and then removes it. What would replace something stays."""
    for path in source.iterdir():
        if not os.path.lexists(place := target / path.name):
            path.rename(place)
        elif is_folder(path) and is_folder(place):
            move_into(path, place)
    if not any(source.iterdir()):
        source.rmdir()


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def remove(folder: Path) -> None:
    """Removes a folder, even with read-only folders in it, as Go's and Bazel's caches have."""
    if folder.is_symlink():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        for parent, folders, _ in os.walk(folder):
            for path in filter(is_folder, (Path(parent, name) for name in folders)):
                with suppress(OSError):
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
