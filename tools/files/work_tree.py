"""Asks git which files of a folder are ignored, whether or not the folder is in a repository.

Git runs outside the sandbox, on a repository whose configuration the agent may have written. So it gets only commands
that list names, and the two ways in which those could start a program are switched off.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.common.git import GitError, GitProcess, GitTimeoutError, split_names

NO_FILE_MONITOR = {"core.fsmonitor": "false"}
NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
LIST_FILES = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard")
SUBMODULE = re.compile(rb"\x00160000 \w+ \d\t([^\x00]+)")
NOT_OPENED = re.compile(r"^warning: could not open directory '(.+?)/?': [^'\n]+$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Head:
    """What a repository has checked out."""

    commit: str
    branch: str | None

    @property
    def name(self) -> str:
        return self.branch or self.commit[:7]


@dataclass(frozen=True)
class FileListing:
    """Paths from the folder that was listed. A nested repository is one entry of `files`, and is not entered."""

    files: list[str]
    """Tracked ones, which may have been deleted, and untracked ones that are not ignored."""
    ignored: list[str]
    """A folder that is ignored whole ends in a slash."""
    unreadable: list[str]
    """Folders, each with a slash at its end."""


@dataclass(frozen=True)
class WorkTree:
    """A folder, and the repository whose rules apply to it."""

    folder: Path
    top: Path
    git_dir: Path
    seconds: float
    """The time limit of each command."""
    head: Head | None = None

    def listing(self) -> FileListing:
        """Lists the files, what is ignored, and the folders that git could not open."""
        with self._start(*LIST_FILES) as files:
            ignored = self.ignored()
            names = split_names(files.finish(self.seconds))
        warned_of = (self.top / folder for folder in NOT_OPENED.findall(os.fsdecode(files.warnings)))
        inside = (folder.relative_to(self.folder) for folder in warned_of if self.folder in folder.parents)
        return FileListing(names, ignored, [f"{folder}/" for folder in inside])

    def ignored(self) -> list[str]:
        """Lists what is ignored. A folder that is ignored whole ends in a slash."""
        # Git also names a folder whose files all happen to be ignored, followed by those files.
        names = [*sorted(split_names(self.run(*LIST_IGNORED))), ""]
        return [name for name, after in pairwise(names) if not (name.endswith("/") and after.startswith(name))]

    def ignored_and_nested(self) -> tuple[list[str], list[str]]:
        """Lists what is ignored, and the nested repositories, in which git does not look."""
        with self._start(*LIST_FILES, "--stage") as files:
            ignored = self.ignored()
            listed = b"\0" + files.finish(self.seconds)
        untracked = [part.rpartition(b"\0")[2] for part in listed.split(b"/\0")[:-1]]
        return ignored, [os.fsdecode(name) for name in (*untracked, *SUBMODULE.findall(listed))]

    def differing(self, one: str, other: str) -> list[str]:
        """Lists the paths that differ between two commits."""
        return split_names(self.run("diff-tree", "-r", "-z", "--name-only", "--relative", one, other))

    def last_checkout(self) -> str:
        """Returns the commit that the latest switch of branch led to, or nothing if git keeps no reflog."""
        return self.run("rev-list", "-1", "--walk-reflogs", "--grep-reflog=^checkout: ", "HEAD").decode().strip()

    def run(self, *arguments: str) -> bytes:
        with self._start(*arguments) as process:
            return process.finish(self.seconds)

    def _start(self, *arguments: str) -> GitProcess:
        inherited = {name: os.environ[name] for name in CONFIG_VARIABLES if name in os.environ}
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top)}
        environment = inherited | places | NO_FETCHING
        return GitProcess(arguments, cwd=self.folder, environment=environment, settings=NO_FILE_MONITOR)


@contextmanager
def open_work_tree(folder: Path, seconds: float, *, top: Path | None = None) -> Iterator[WorkTree]:
    """Yields git's view of a folder. Raises GitError.

    Outside a repository, the `.gitignore` files count from `top` down. Rules that ignore the folder itself are not
    meant for what is in it, so they don't count.
    """
    repository = repository_of(folder)
    if repository and (tree := _with_head(WorkTree(folder, repository, repository / ".git", seconds))):
        yield tree
        return
    with TemporaryDirectory(prefix="moorage-git-") as name:
        blank = Path(name)
        (blank / "HEAD").write_text("ref: refs/heads/main\n")
        (blank / "objects").mkdir()
        (blank / "refs").mkdir()
        from_top = top and top in folder.parents and _with_head(WorkTree(folder, top, blank, seconds))
        yield from_top or WorkTree(folder, folder, blank, seconds)


def repository_of(folder: Path) -> Path | None:
    """Returns the top of the nearest repository at or above a folder."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def folders_up_to(top: Path, folder: Path) -> list[Path]:
    """Returns a folder and those above it, as far as `top`."""
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)]


def _with_head(tree: WorkTree) -> WorkTree | None:
    """Returns the tree with its head, or None if git does not take it for a repository, or ignores the folder."""
    try:
        names = os.fsdecode(tree.run("rev-parse", "--revs-only", "HEAD", "--symbolic-full-name", "HEAD")).split()
    except GitTimeoutError:
        raise
    except GitError:
        return None
    if tree.folder != tree.top:
        with suppress(GitError):  # Its status is 1 for a path that is not ignored.
            tree.run("check-ignore", "--no-index", "--quiet", str(tree.folder))
            return None
    if len(names) != 2:  # There is no commit yet.
        return tree
    branch = names[1].removeprefix("refs/heads/") if names[1] != "HEAD" else None
    return WorkTree(tree.folder, tree.top, tree.git_dir, tree.seconds, Head(names[0], branch))
