"""Gives a worktree the submodules that its source has, and tells which of them hold work."""

import os
import shutil
from pathlib import Path

from broker.workspaces.git.isolated import (
    SETTINGS,
    Checkout,
    as_options,
    isolated_git,
    outside_environment,
    records_git,
)
from broker.workspaces.git.process import Git
from tools.common.git import find_git, split_names

SECONDS = 600


def listed(git: Git) -> dict[str, str]:
    """Returns the path of each submodule in the index, with its commit."""
    entries = (entry.partition("\t") for entry in split_names(git.run("ls-files", "-z", "--stage")))
    return {path: facts.split()[1] for facts, _, path in entries if facts.startswith("160000 ")}


def clone_all(source: Path, target: Path, kept: Path, *, may_link: bool) -> None:
    """Clones each submodule from the source's copy, so that it needs no network. `may_link` shares the objects."""
    if not (target / ".gitmodules").exists():
        return
    with isolated_git(target) as git:
        commits = listed(git)
    for path, commit in commits.items():
        original = _checkout_at(source / path)
        if original and records_git(original.top).commit_of(commit) and not os.path.lexists(kept / path):
            _clone(original, target / path, commit, may_link=may_link)
            clone_all(original.top, target / path, kept / path, may_link=may_link)


def holds_commits(git: Git, known: str | None) -> bool:
    """Says whether a submodule has commits, besides the `known` one, that no remote has."""
    others = ["--remotes", known] if known and git.commit_of(known) else ["--remotes"]
    return bool(git.text("rev-list", "--max-count=1", "--all", "--not", *others))


def is_checked_out(folder: Path) -> bool:
    return _checkout_at(folder) is not None


def absorb(folder: Path, git_dir: Path) -> None:
    """Moves a submodule's repository into its folder, if it lies in the worktree's `git_dir`, which is about to go."""
    checkout = _checkout_at(folder)
    if checkout and checkout.git_dir.is_relative_to(git_dir):
        moved = folder / ".git.moved"
        shutil.move(checkout.git_dir, moved)
        (folder / ".git").unlink()
        moved.rename(folder / ".git")
        records_git(folder).attempt("config", "--unset", "core.worktree")


def _clone(original: Checkout, folder: Path, commit: str, *, may_link: bool) -> None:
    environment = outside_environment() | {"GIT_ALLOW_PROTOCOL": "file", "GIT_NO_LAZY_FETCH": "1"}
    git = Git([find_git(), *as_options(SETTINGS)], folder, environment)
    options = ["--quiet", "--no-checkout", "--origin=origin", *([] if may_link else ["--no-hardlinks"])]
    git.run("clone", *options, "--", str(original.common_dir), ".", seconds=SECONDS)
    if address := dict(original.settings()).get("remote.origin.url"):
        git.run("config", "--", "remote.origin.url", address)
    with isolated_git(folder) as git:
        git.run("update-ref", "--no-deref", "HEAD", commit)
        git.run("read-tree", "--reset", "-u", "HEAD", seconds=SECONDS)


def _checkout_at(folder: Path) -> Checkout | None:
    checkout = Checkout.around(folder) if os.path.realpath(folder) == str(folder) else None
    return checkout if checkout and checkout.top == folder else None
