"""Builds and compares git's trees without touching a checkout's own index. It blocks."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from broker.workspaces.git.process import Git
from tools.common.git import join_names, split_names


@contextmanager
def temporary_index(git: Git, tree: str | None = None) -> Iterator[Git]:
    """Yields a git with an index of its own, which holds a tree if one is given."""
    with TemporaryDirectory(prefix="moorage-git-") as folder:
        temporary = git.with_variables(GIT_INDEX_FILE=f"{folder}/index")
        if tree:
            temporary.run("read-tree", tree)
        yield temporary


def with_files(git: Git, tree: str | None, paths: Mapping[str, bool]) -> str:
    """Returns a tree with these paths as they are on the disk now, and without those that are marked False."""
    with temporary_index(git, tree) as temporary:
        gone = join_names(path for path in paths if not paths[path])
        temporary.run("update-index", "--force-remove", "-z", "--stdin", input=gone)
        there = join_names(filter(paths.get, paths))
        temporary.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=there)
        return temporary.text("write-tree")


def changed_paths(git: Git, old: str, new: str) -> set[str]:
    return set(split_names(git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)))


def restore(git: Git, place: Literal["--worktree", "--staged"], tree: str, paths: Iterable[str]) -> None:
    """Makes some paths in the folder or in the index as a tree has them."""
    wanted = set(paths)  # Where a file has replaced a folder, git knows none of that folder's paths any more.
    topmost = (path for path in wanted if wanted.isdisjoint(map(str, PurePosixPath(path).parents)))
    specs = join_names(f":(literal){path}" for path in topmost)
    git.run("restore", place, f"--source={tree}", "--pathspec-from-file=-", "--pathspec-file-nul", input=specs)
