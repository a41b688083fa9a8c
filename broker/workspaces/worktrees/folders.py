"""Moves the folders of worktrees, and finds the programs that work in them."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from tools.common import durable
from tools.common.folders import is_folder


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
    durable.sync_folder(target)
    if not any(source.iterdir()):
        source.rmdir()
