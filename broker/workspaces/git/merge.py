"""Merges one branch into another, outside the sandbox. It blocks.

The result is worked out among git's objects, where a conflict or a crash changes nothing. One fast-forward then moves
the target and the folder that has it checked out, and git refuses that rather than touch an uncommitted change.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from broker.errors import ConflictError
from broker.workspaces.git.isolated import (
    Checkout,
    isolated_git,
    make_commit,
    require_no_links,
    require_no_own_filter,
    syncing,
)
from broker.workspaces.git.process import Git
from broker.workspaces.git.status import LOCAL, STATUS, parse_files
from broker.workspaces.git.trees import changed_paths, restore, temporary_index, with_files
from tools.common import durable
from tools.common.git import GitError, join_names, split_names
from tools.common.text import some_of, valid
from tools.sandbox.git import config

CONFLICT, UNKNOWN_OPTION = 1, 129
IN_PROGRESS = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


@dataclass(frozen=True)
class MergePlan:
    """What a merge would do."""

    branch: str
    target: str
    source_commit: str
    target_commit: str
    commits: int
    """How many the target lacks."""
    folder: Path | None = None
    """Where the target is checked out."""
    tree: str | None = None
    """The merged files. None if the target only has to move forward."""
    paths: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    """The files in `folder` whose uncommitted changes the merge would overwrite."""
    arrived: list[str] = field(default_factory=list)
    """The uncommitted files there that already equal the result, as after a merge that a power cut stopped."""

    @property
    def in_the_way(self) -> set[str]:
        return {*self.conflicts, *self.blocked}

    @property
    def obstacle(self) -> ConflictError | None:
        if self.conflicts:
            where = f"{self.branch} and {self.target} conflict in {some_of(self.conflicts)}"
            return ConflictError("merge_conflict", valid(f"{where}. Nothing was changed."))
        if self.blocked:
            what = f"The merge would overwrite uncommitted changes in {self.folder}: {some_of(self.blocked)}"
            return ConflictError("merge_blocked", valid(f"{what}. Commit or stash them there. Nothing was changed."))
        return None


def plan_merge(checkout: Checkout, branch: str, target: str, began: tuple[str, str] | None = None) -> MergePlan:
    """Works out a merge without changing a branch or a file. Raises ConflictError and GitError.

    `began` is the branch's first commit and the tree that its work began with, if that had uncommitted changes.
    """
    with syncing(checkout.top), isolated_git(checkout.top) as git:
        return _plan(git, checkout, branch, _tip(git, branch), target, began)


def try_merge(
    checkout: Checkout, branch: str, target: str, began: tuple[str, str] | None, files: Mapping[str, bool]
) -> MergePlan:
    """Works out the merge that would follow a commit of these files, of which those marked False are deleted.

    Its objects go to a temporary folder, so the repository gains nothing, and the plan cannot be carried out.
    """
    with isolated_git(checkout.top) as real, TemporaryDirectory(prefix="moorage-git-") as objects:
        require_no_own_filter(real, list(files))
        Path(objects, "info").mkdir()
        Path(objects, "info", "alternates").write_bytes(os.fsencode(checkout.common_dir / "objects"))
        git = replace(real, command=[*real.command, "-c", f"lfs.storage={objects}/lfs"])
        git = git.with_variables(GIT_OBJECT_DIRECTORY=objects)
        parents = [tree := _tip(git, branch)]
        if merging := git.commit_of("MERGE_HEAD"):  # Such a commit also takes all that is staged.
            parents.append(merging)
            with temporary_index(git) as copy:
                copy.run("update-index", "-z", "--index-info", input=git.run("ls-files", "-z", "--stage"))
                tree = copy.text("write-tree")
        trial = make_commit(git, with_files(git, tree, files), parents, "Trial", may_sign=False)
        return _plan(git, checkout, branch, trial, target, began)


def merge(checkout: Checkout, plan: MergePlan) -> str:
    """Carries out a plan that has no obstacle, and returns the target's new commit. Raises GitError."""
    checkout = (plan.folder and Checkout.around(plan.folder)) or checkout
    require_no_links(checkout)
    with syncing(checkout.top), isolated_git(checkout.top) as git:
        result = plan.source_commit
        if plan.tree:
            message = valid(f"Merge branch '{plan.branch}' into {plan.target}")
            result = make_commit(git, plan.tree, [plan.target_commit, plan.source_commit], message)
        if plan.folder is None:
            git.run("update-ref", "-m", "merge", LOCAL + plan.target, result, plan.target_commit)
            return result
        require_no_own_filter(git, plan.paths)
        if git.find("symbolic-ref", "HEAD") != LOCAL + plan.target:
            raise GitError(f"{plan.folder} has just switched to another branch.")
        if plan.arrived:
            git.run("update-index", "--add", "--remove", "-z", "--stdin", input=join_names(plan.arrived))
        git.run("merge", "--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-squash", result)
        written = {plan.folder / each for path in map(Path, plan.paths) for each in (path, *path.parents)}
        durable.sync_paths(plan.folder, written)
        return result


def _tip(git: Git, branch: str) -> str:
    if commit := git.commit_of(LOCAL + branch):
        return commit
    raise ConflictError("no_branch", valid(f"There is no branch {branch}."))


def _plan(
    git: Git, checkout: Checkout, branch: str, theirs: str, target: str, began: tuple[str, str] | None
) -> MergePlan:
    ours, folder = _tip(git, target), _folder_of(checkout, target)
    behind, ahead = map(int, git.text("rev-list", "--left-right", "--count", f"{ours}...{theirs}").split())
    if not ahead:
        return MergePlan(branch, target, theirs, ours, 0, folder)
    tree, conflicts = _merged_tree(git, ours, theirs) if behind else (None, [])
    if conflicts and began and git.find("merge-base", ours, theirs) == began[0]:
        with suppress(GitError):  # In time, git prunes that tree.
            tree, conflicts = _merged_from(git, *began, conflicts, ours, theirs)
    paths = sorted(changed_paths(git, ours, tree or theirs))
    blocked, arrived = _in_the_way(git, folder, tree or theirs, paths) if folder and not conflicts else ([], [])
    return MergePlan(branch, target, theirs, ours, ahead, folder, tree, paths, conflicts, blocked, arrived)


def _merged_tree(git: Git, ours: str, theirs: str) -> tuple[str, list[str]]:
    ended = git.attempt("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
    if ended.status == UNKNOWN_OPTION:
        raise GitError("Merging needs git 2.38 or later on the server.")
    has_conflicts = ended.status == CONFLICT and bool(ended.output)
    tree, *conflicts = split_names(ended.output if has_conflicts else ended.check())
    return tree, conflicts or ["a renamed folder"] if has_conflicts else []


def _merged_from(git: Git, start: str, began: str, paths: list[str], *sides: str) -> tuple[str, list[str]]:
    """Merges again, taking what `began` has at these paths for the version that both sides started from."""
    with temporary_index(git, start) as temporary:
        restore(temporary, "--staged", began, paths)
        base = make_commit(git, temporary.text("write-tree"), [], "Base", may_sign=False)
    return _merged_tree(git, *(make_commit(git, f"{it}^{{tree}}", [base], "Side", may_sign=False) for it in sides))


def _folder_of(checkout: Checkout, branch: str) -> Path | None:
    """Finds the folder that has a branch checked out."""
    for each in checkout.siblings():
        started_from = (os.fsdecode(config.read_file(each.git_dir / name) or b"").strip() for name in IN_PROGRESS)
        if not {branch, LOCAL + branch}.isdisjoint(started_from):
            raise ConflictError("merge_blocked", valid(f"{branch} is being rebased or bisected in {each.top}."))
        with isolated_git(each.top) as git:
            if git.find("symbolic-ref", "HEAD") == LOCAL + branch:
                return each.top
    return None


def _in_the_way(source: Git, folder: Path, result: str, paths: list[str]) -> tuple[list[str], list[str]]:
    """Returns the uncommitted files that a merge would overwrite, and those that it would leave as they are.

    `source` is a git that has the tree `result`.
    """
    with isolated_git(folder) as git:
        present = join_names(f"./{path}" for path in paths if os.path.lexists(folder / path))
        if ignored := split_names(git.attempt("check-ignore", "-z", "--stdin", input=present).output):
            return [path.removeprefix("./") for path in ignored], []
        entries = split_names(git.run(*STATUS))
        changed = set(paths)
        above = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
        touched = [
            path
            for path in parse_files(entries)
            if path in changed or path in above or not changed.isdisjoint(map(str, PurePosixPath(path).parents))
        ]
        # What the person has staged may be a version that the file no longer has.
        unstaged = parse_files([entry for entry in entries if entry.startswith(("1 .", "? "))])
        arrived: list[str] = []
        for path in touched:
            if not (path in changed and path in unstaged and _equals(git, path, source, result)):
                return [each for each in touched if each not in arrived], []
            arrived.append(path)
        return [], arrived


def _equals(git: Git, path: str, source: Git, tree: str) -> bool:
    wanted = source.find("rev-parse", "--verify", "--quiet", f"{tree}:{path}")
    if not os.path.lexists(location := git.folder / path):
        return wanted is None
    is_plain = os.path.isfile(location) and not os.path.islink(location)
    return is_plain and wanted is not None and wanted == git.find("hash-object", "--", path)
