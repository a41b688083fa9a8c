"""Builds and compares git's trees without touching a checkout's own index. It blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from broker.workspaces.git.process import Git
from tools.common.git import join_names, split_names


@contextmanager
def temporary_index(git: Git, tree: str | None = None) -> Iterator[Git]:
    """Yields a git with an index of its own, which holds a tree if one is given."""
    with TemporaryDirectory(prefix="moorage-git-") as folder:
        temporary = replace(git, environment={**git.environment, "GIT_INDEX_FILE": f"{folder}/index"})
        if tree:
            temporary.run("read-tree", tree)
        yield temporary


def changed_paths(git: Git, old: str, new: str) -> set[str]:
    return set(split_names(git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)))


def restore(git: Git, place: Literal["--worktree", "--staged"], tree: str, paths: Iterable[str]) -> None:
    """Makes some paths in the folder or in the index as a tree has them."""
    wanted = set(paths)  # Where a file has replaced a folder, git knows none of that folder's paths any more.
    topmost = (path for path in wanted if wanted.isdisjoint(map(str, PurePosixPath(path).parents)))
    specs = join_names(f":(literal){path}" for path in topmost)
    git.run("restore", place, f"--source={tree}", "--pathspec-from-file=-", "--pathspec-file-nul", input=specs)
