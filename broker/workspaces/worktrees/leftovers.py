"""Saves the work in a worktree before its folder goes: as a commit where it can, and else as files beside it."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from broker.workspaces.git.isolated import Checkout, isolated_git, make_commit, require_no_own_filter
from broker.workspaces.git.process import Git
from broker.workspaces.git.trees import temporary_index
from broker.workspaces.worktrees import branches, carried, folders, submodules
from broker.workspaces.worktrees.record import Worktree
from tools.common.folders import is_folder
from tools.common.git import join_names, split_names
from tools.common.text import MB

MESSAGE = "Save uncommitted work\n\nMoorage made this commit when it removed the branch's worktree."
SECONDS = 600
MAX_COMMITTED_BYTES = 50 * MB
"""A larger new file is kept as a file: in the history it would burden every clone, and forges refuse it."""
AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")
REBUILT = re.compile(
    r"""node_modules | __pycache__ | .*\.(pyc|egg-info) | \.(tox|nox|hypothesis|coverage|gradle|dart_tool|DS_Store)
    | \.(next|nuxt|svelte-kit|astro|angular|turbo|parcel-cache|vite|eslintcache)""",
    re.VERBOSE,
)
CACHE_MARK = "CACHEDIR.TAG"
"""Cargo, pytest, mypy and ruff put it in their folders."""
VENV_MARK = "pyvenv.cfg"
OF_A_VENV = {VENV_MARK, CACHE_MARK, "bin", "lib", "lib64", "include", "share", "etc", "man", ".gitignore", ".lock"}


def save(worktree: Worktree) -> str | None:
    """Commits what is uncommitted, and moves to `worktree.kept` the files that cannot be had again. Raises GitError.

    Returns the branch with the commit: the one that is checked out, or a new one in a rebase, on a detached HEAD or on
    the base.
    """
    of_parent = carried.untouched(worktree)
    with isolated_git(worktree.path) as real, _copied_index(real, worktree.git_dir) as git:
        _store_autostashes(git, worktree.git_dir)
        branch = _commit(git, _stage_all(git, worktree.top, of_parent), worktree)
        for path in list(_irreplaceable(git, worktree.top, worktree.start)):
            if str(name := path.relative_to(worktree.path)) not in of_parent:
                submodules.absorb(path, worktree.git_dir)
                folders.move_aside(path, worktree.kept / name)
    return branch


def is_linked(worktree: Worktree) -> bool:
    """Says whether the folder still belongs to its repository. It mends a `.git` that has been deleted."""
    if not os.path.lexists(pointer := worktree.path / ".git"):
        pointer.write_bytes(b"gitdir: " + os.fsencode(worktree.git_dir) + b"\n")
    return Checkout.around(worktree.path) == worktree.checkout


def _commit(git: Git, tree: str, worktree: Worktree) -> str | None:
    head, current = git.commit_of("HEAD"), branches.current(git)
    is_clean = head and tree == git.text("rev-parse", f"{head}^{{tree}}")
    tip = head if head and is_clean else make_commit(git, tree, [head] if head else [], MESSAGE, may_sign=False)
    if current and (current != worktree.base or current == worktree.branch):
        git.run("update-ref", "-m", "commit", f"refs/heads/{current}", tip, head or "")
        return current
    if git.text("for-each-ref", "--count=1", "--contains", tip, "refs/heads/"):
        return None
    rescued = branches.unused(git, f"{worktree.branch}-rescued")
    git.run("update-ref", f"refs/heads/{rescued}", tip, "")
    return rescued


def _store_autostashes(git: Git, git_dir: Path) -> None:
    """Lists as stashes the changes that an unfinished rebase or merge has put away."""
    for file in (git_dir / name for name in AUTOSTASHES):
        if file.is_file() and (stash := git.commit_of(file.read_text(errors="replace").strip())):
            git.run("update-ref", "--create-reflog", "-m", "autostash of a removed worktree", "refs/stash", stash)


@contextmanager
def _copied_index(git: Git, git_dir: Path) -> Iterator[Git]:
    """Yields a git with a copy of the index, since a killed git may have left the real one locked."""
    with temporary_index(git) as temporary:
        with suppress(FileNotFoundError):
            shutil.copy2(git_dir / "index", temporary.environment["GIT_INDEX_FILE"])
        yield temporary


def _stage_all(git: Git, project: Path, left_out: set[str]) -> str:
    """Stages every change, also to files that git was told not to look at, and returns the tree."""
    flagged = (entry[2:] for entry in _names(git, "-v") if entry[0] in "hsS")
    overlooked = join_names(name for name in flagged if os.path.lexists(git.folder / name))
    for option in ("--no-assume-unchanged", "--no-skip-worktree") if overlooked else ():
        git.run("update-index", option, "-z", "--stdin", input=overlooked)
    new = [name for name in _names(git, "--others", "--exclude-standard") if _is_committable(git.folder / name)]
    unmerged = [entry.partition("\t")[2] for entry in _names(git, "--unmerged")]
    names = [*_names(git, "--modified"), *unmerged, *_not_ignored(project, new)]
    names = [name for name in names if name not in left_out]
    require_no_own_filter(git, names)
    stage = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    git.run(*stage, input=join_names(dict.fromkeys(names)), seconds=SECONDS)
    return git.text("write-tree")


def _is_committable(path: Path) -> bool:
    return not is_folder(path) and path.lstat().st_size <= MAX_COMMITTED_BYTES


def _not_ignored(project: Path, names: list[str]) -> list[str]:
    """Leaves out the copies of files that only the project's checkout ignores, such as a `.env` on an old branch."""
    copies = [f"./{name}" for name in names if os.path.lexists(project / name)]
    if not (copies and Checkout.around(project)):
        return names
    with isolated_git(project) as git:
        ignored = set(split_names(git.attempt("check-ignore", "-z", "--stdin", input=join_names(copies)).output))
    return [name for name in names if f"./{name}" not in ignored]


def _irreplaceable(git: Git, project: Path, start: str) -> Iterator[Path]:
    for name in _names(git, "--others", "--directory"):
        yield from _unique_files(git.folder / name, project / name)
    for path in submodules.listed(git):
        known = git.find("rev-parse", "--verify", "--quiet", f"{start}:{path}")
        if _submodule_holds_work(git.folder / path, project / path, known):
            yield git.folder / path


def _submodule_holds_work(folder: Path, original: Path, known: str | None) -> bool:
    if not submodules.is_checked_out(folder):
        return is_folder(folder) and any(folder.iterdir())
    with isolated_git(folder) as git:
        is_changed = git.run("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty")
        return bool(is_changed or submodules.holds_commits(git, known) or any(_irreplaceable(git, original, "HEAD")))


def _unique_files(path: Path, original: Path) -> Iterator[Path]:
    """Yields what at or below a path is neither rebuilt by a tool nor the same as in the project."""
    if REBUILT.fullmatch(path.name):
        return
    if path.is_symlink():
        if not (original.is_symlink() and original.readlink() == path.readlink()):
            yield path
    elif path.is_file():
        if not _is_copy(path, original):
            yield path
    elif path.is_dir():
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK) or os.path.lexists(path / ".git"):
            yield path
        else:
            for child in _without_rebuilt(path):
                yield from _unique_files(child, original / child.name)


def _without_rebuilt(folder: Path) -> list[Path]:
    """Lists a folder, apart from what belongs to a cache or a Python environment that it is."""
    if (folder / VENV_MARK).is_file():
        return [child for child in folder.iterdir() if child.name not in OF_A_VENV]
    return [] if (folder / CACHE_MARK).is_file() else list(folder.iterdir())


def _is_copy(path: Path, original: Path) -> bool:
    try:  # The project's may be a link to this very file.
        return not path.samefile(original) and filecmp.cmp(path, original, shallow=False)
    except OSError:
        return False


def _names(git: Git, *options: str) -> list[str]:
    return split_names(git.run("ls-files", "-z", *options, seconds=SECONDS))
