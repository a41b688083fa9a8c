"""Commits a sandboxed session's files to a repository that its sandbox cannot write. It blocks.

Isolated git does that, so no hook runs. It works on copies: a command could swap a file for a link while git reads it,
and so get what the sandbox hides into a commit, which it can read.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from broker.errors import ConflictError
from broker.workspaces.git.commit import NothingToCommitError, require_resolved
from broker.workspaces.git.isolated import (
    Checkout,
    isolated_git,
    make_commit,
    require_no_links,
    require_no_own_filter,
    syncing,
)
from broker.workspaces.git.process import Git
from broker.workspaces.git.status import GitStatus
from broker.workspaces.git.trees import with_files
from tools.common.git import GitError, join_names, split_names
from tools.errors import ToolError
from tools.files.disk import open_folder, open_regular
from tools.sandbox.git import config
from tools.sandbox.layout import Layout

UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


def obstacle(checkout: Checkout) -> str | None:
    """Says why no such commit can be made now, if that is so."""
    if not _belongs_together(checkout):
        why = f"its repository is kept apart, in {checkout.git_dir}"
    elif begun := next((it for name, it in UNFINISHED.items() if (checkout.git_dir / name).exists()), None):
        why = f"a {begun} is under way in {checkout.top}"
    else:
        return None
    return f"This sandboxed session cannot commit, because {why}. Commit in a terminal outside the sandbox."


def commit_outside(checkout: Checkout, layout: Layout, status: GitStatus, paths: Sequence[str], message: str) -> str:
    """Commits the files as they are now, and returns the commit's id. Whatever else is staged stays so."""
    if reason := obstacle(checkout):
        raise ConflictError("git_failed", reason)
    require_resolved(status)
    require_no_links(checkout)
    prefix = checkout.prefix_of(layout.workspace)
    files = {prefix + path: status.files[path] != "deleted" for path in paths}
    with syncing(checkout.top), isolated_git(checkout.top) as git, TemporaryDirectory(prefix="moorage-git-") as copies:
        require_no_own_filter(git, list(files))
        try:
            for name in files:
                layout.require(checkout.top / name, "read")
            _copy(checkout.top, Path(copies), filter(files.get, files))
        except ToolError as error:
            raise GitError(str(error)) from None
        head = git.commit_of("HEAD")
        tree = with_files(replace(git, folder=Path(copies)).with_variables(GIT_WORK_TREE=copies), head, files)
        if not files or (head and tree == git.text("rev-parse", f"{head}^{{tree}}")):
            raise NothingToCommitError
        made = make_commit(git, tree, [head] if head else [], message)
        _stage(git, tree, prefix, files)  # First, so that a crash in between leaves the files staged.
        git.run("update-ref", "-m", "commit", "HEAD", made, head or "")
        return made


def _belongs_together(checkout: Checkout) -> bool:
    """Says whether the repository has this folder as a checkout. A `.git` or `commondir` file could name any."""
    git_dir, top = checkout.git_dir, checkout.top
    if git_dir != checkout.common_dir and git_dir.parent != checkout.common_dir / "worktrees":
        return False
    as_worktree = os.fsdecode(config.read_file(git_dir / "gitdir") or b"").strip().removesuffix("/.git")
    as_submodule = dict(checkout.settings()).get("core.worktree")
    named = (Path(os.path.realpath(git_dir / each)) for each in (as_worktree, as_submodule) if each)
    return git_dir == top / ".git" or top in named


def _stage(git: Git, tree: str, prefix: str, files: Mapping[str, bool]) -> None:
    """Puts a tree's version of these files into the index. `git reset` would read the workspace for that."""
    entries = split_names(git.run("ls-tree", "-r", "-z", tree, "--", f":(literal){prefix or '.'}"))
    removals = (f"0 {'0' * len(tree)}\t{name}" for name in files if not files[name])
    chosen = (entry for entry in entries if entry.partition("\t")[2] in files)
    git.run("update-index", "-z", "--index-info", input=join_names([*removals, *chosen]))


def _copy(source: Path, target: Path, names: Iterable[str]) -> None:
    """Copies files and links, and follows no link on either side."""
    links = {}
    for name in names:
        original, copy = source / name, target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with open_folder(original.parent) as folder:
            mode = os.lstat(original.name, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                links[copy] = os.readlink(original.name, dir_fd=folder)
                continue
        with open_regular(original) as reader, copy.open("xb") as writer:
            shutil.copyfileobj(reader, writer)
        copy.chmod(0o600 | mode & stat.S_IXUSR)
    for copy, destination in links.items():  # Last, so that nothing is written through one.
        copy.symlink_to(destination)
