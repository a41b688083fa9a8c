"""Finds the repositories in a workspace, and the files that configure each one.

A git directory is a `.git` folder or any folder that git would take for one, such as a bare repository. A pointer is a
`.git` file or link that leads to one, as in a submodule or a linked worktree.
"""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tools.sandbox.git import config

POINTER_PREFIX = "gitdir: "
CONFIG_FILES = ("config", "config.worktree")


@dataclass(frozen=True)
class Area:
    """The part of the workspace that the sandbox lets a command write."""

    workspace: Path
    excluded: frozenset[str]
    home: Path
    """Moorage's. Each session's /tmp lies in it, so a repository there may be an agent's."""
    git_dirs: tuple[Path, ...] = ()
    """Those of the repository that the workspace is a worktree of. They belong to the area too."""

    @property
    def roots(self) -> tuple[Path, ...]:
        return self.workspace, *self.git_dirs

    def holds(self, path: Path) -> bool:
        for step in (path, *path.parents):
            if str(step) in self.excluded:
                return False
            if step in self.roots:
                return True
        return False


@dataclass
class FoundRepositories:
    git_dirs: list[Path] = field(default_factory=list)
    pointers: list[Path] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return [*self.git_dirs, *self.pointers]

    @property
    def parts(self) -> list[Path]:
        """The files and folders that configure them, whether or not they exist."""
        names = (*CONFIG_FILES, "commondir", "hooks")
        return [*(git_dir / name for git_dir in self.git_dirs for name in names), *self.pointers]

    def select(self, is_wanted: Callable[[Path], bool]) -> "FoundRepositories":
        return FoundRepositories(list(filter(is_wanted, self.git_dirs)), list(filter(is_wanted, self.pointers)))


def find(area: Area, before_listing: Callable[[str], None] = lambda folder: None) -> FoundRepositories:
    """Searches every folder, ignored ones too: git enters any that the index names. Outer ones come first."""
    found, folders = FoundRepositories(), list(map(str, area.roots))
    for folder in folders:
        before_listing(folder)
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError:
            continue
        folders += [each.path for each in entries if _is_folder(each) and each.path not in area.excluded]
        names = {each.name.lower() for each in entries}  # Some disks ignore the case.
        if ("head" in names or folder[-4:].lower() == ".git") and is_git_dir(Path(folder)):
            found.git_dirs.append(Path(folder))
        if ".git" in names and is_pointer(Path(folder, ".git")):
            found.pointers.append(Path(folder, ".git"))
    return found


def find_around(workspace: Path) -> FoundRepositories:
    """Finds the repositories of the folders above the workspace."""
    entries = [folder / ".git" for folder in workspace.parents]
    pointers = list(filter(is_pointer, entries))
    return FoundRepositories([each for each in entries if each not in pointers and os.path.isdir(each)], pointers)


def is_git_dir(folder: Path, added: Collection[str] = ()) -> bool:
    """Says whether a folder is a git directory, or would be with the `added` names in it."""

    def has(name: str) -> bool:
        return name.lower() in map(str.lower, added) or os.path.lexists(folder / name)

    return folder.name.lower() == ".git" or (has("HEAD") and (has("commondir") or (has("objects") and has("refs"))))


def is_pointer(path: Path) -> bool:
    return os.path.islink(path) or _first_value(path).startswith(POINTER_PREFIX)


def target_of(pointer: Path) -> Path:
    """Returns the git directory that a pointer names, with links not yet resolved."""
    value = _first_value(pointer)
    return pointer.parent / value.removeprefix(POINTER_PREFIX) if value.startswith(POINTER_PREFIX) else pointer


def common_dir(git_dir: Path) -> Path:
    """Returns where a git directory's `config` and `hooks` are. For a linked worktree that is another one."""
    return git_dir / _first_value(git_dir / "commondir")


def checkouts(found: FoundRepositories) -> list[tuple[Path, Path]]:
    """Returns each folder in which git would run hooks, with its git directory."""
    plain = [(each.parent, each) for each in found.git_dirs if each.name.lower() == ".git"]
    bare = [(each, each) for each in found.git_dirs if ".git" not in each.parts]
    return [*plain, *bare, *((each.parent, target_of(each)) for each in found.pointers)]


def own_config_files(git_dir: Path) -> list[Path]:
    return [common_dir(git_dir) / "config", git_dir / "config.worktree"]


def config_files(git_dir: Path) -> list[Path]:
    """Returns all the configuration files that git may read for a git directory, whether or not they exist."""
    return config.with_includes([*config.shared_files(), *own_config_files(git_dir)])


def folders_named(key: str, files: Iterable[Path], start: Path) -> set[Path]:
    """Returns the values of a setting, such as `core.hookspath`, in these files. A relative one begins at `start`."""
    values = (value for file in files for each, value in config.read(file) or () if each == key)
    return {start / os.path.expanduser(value) for value in values if value}


def hooks_in(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if each.suffix != ".sample")
    except OSError:
        return []


def _first_value(path: Path) -> str:
    """Reads the path in a one-line file, as git reads it."""
    return os.fsdecode((config.read_file(path) or b"").rstrip(b"\r\n").partition(b"\0")[0])


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir(follow_symlinks=False)
    except OSError:
        return False
