"""Reads a checkout's branch, its uncommitted files, and how far it is from its base and its upstream. It blocks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from broker.workspaces.git.isolated import Checkout
from broker.workspaces.git.process import Git
from tools.common.git import split_names
from tools.common.text import valid

LOCAL, REMOTE = "refs/heads/", "refs/remotes/"
OWN_PREFIX = "moorage"
"""Starts the names of the branches that Moorage makes."""
USUAL_BASES = ("main", "master")
STATUS = ("status", "--porcelain=v2", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")

FileState = Literal["added", "deleted", "modified", "untracked", "conflicted", "repository"]


@dataclass(frozen=True)
class Distance:
    """How many commits the branch has that another lacks, and the reverse."""

    ref: str
    ahead: int
    behind: int

    @property
    def name(self) -> str:
        return valid(self.ref.removeprefix(LOCAL if self.ref.startswith(LOCAL) else REMOTE))


@dataclass(frozen=True)
class GitStatus:
    branch: str | None
    """None while the head is detached."""
    head: str | None
    """None until the first commit."""
    files: dict[str, FileState] = field(default_factory=dict)
    """What is uncommitted in the workspace, by its path from there. A `repository` is a new one, nested in this."""
    base: Distance | None = None
    """The branch that this one is merged into."""
    upstream: Distance | None = None
    branches: Sequence[str] = ()
    remote: str | None = None
    """The remote that the branch is pushed to."""

    @property
    def committable(self) -> list[str]:
        return [path for path, state in self.files.items() if state != "repository"]

    @property
    def can_merge(self) -> bool:
        """Says whether there is a branch to merge this one into. Nobody merges the main one into a sub-agent's."""
        others = (name for name in self.branches if name != self.branch and not name.startswith(f"{OWN_PREFIX}/"))
        return bool(self.branch and (self.base or any(others)))

    @property
    def compared(self) -> Distance | None:
        """What "against the base" means. For the main branch, that is its upstream."""
        return self.base or self.upstream


@dataclass(frozen=True)
class GitWorkspace:
    """A session's folder in a checkout, and the git that may look at it."""

    git: Git
    checkout: Checkout
    folder: Path
    hidden: Path
    """Moorage's home, which is never listed or committed."""
    left_out: Collection[str] = ()
    """Paths from the checkout's top whose changes are those of a sub-agent's parent."""

    @property
    def prefix(self) -> str:
        return self.checkout.prefix_of(self.folder)

    @property
    def pathspecs(self) -> list[str]:
        """The arguments that limit a command to the workspace."""
        specs = [f":(literal){self.prefix or '.'}"]
        if self.folder in self.hidden.parents:
            specs.append(f":(exclude,literal){self.hidden.relative_to(self.checkout.top)}")
        return ["--", *specs, *(f":(exclude,literal){path}" for path in self.left_out)]

    def is_ignored(self) -> bool:
        """Says whether the repository ignores the workspace as a whole, which is then no part of it."""
        return bool(self.prefix) and self.git.find("check-ignore", "--no-index", "--", str(self.folder)) is not None

    def status(self, base: str | None) -> GitStatus:
        """Reads the status. If there is no branch named `base`, the repository's main branch takes its place."""
        entries = split_names(self.git.run(*STATUS, "--branch", *self.pathspecs))
        headers = dict(each.removeprefix("# branch.").split(" ", 1) for each in entries if each.startswith("# branch."))
        status = GitStatus(
            branch=None if headers["head"] == "(detached)" else headers["head"],
            head=None if headers["oid"] == "(initial)" else headers["oid"],
            files={path.removeprefix(self.prefix): state for path, state in parse_files(entries).items()},
        )
        if status.head is None:
            return status
        if "ab" in headers:
            ahead, behind = (abs(int(count)) for count in headers["ab"].split())
            status = replace(status, upstream=Distance(REMOTE + headers["upstream"], ahead, behind))
        return self._with_base(replace(status, remote=push_remote(self.checkout, status.branch)), base)

    def _with_base(self, status: GitStatus, wanted: str | None) -> GitStatus:
        listed = self.git.text("for-each-ref", "--format=%(refname) %(symref)", LOCAL, f"{REMOTE}origin/HEAD")
        refs = dict(line.split(" ") for line in listed.split("\n") if line)
        branches = [ref.removeprefix(LOCAL) for ref in refs if ref.startswith(LOCAL)]
        remote_main = refs.get(f"{REMOTE}origin/HEAD", "").removeprefix(f"{REMOTE}origin/")
        base = next((name for name in (wanted, remote_main, *USUAL_BASES) if name in branches), None)
        if base is None or base == status.branch:
            return replace(status, branches=branches)
        behind, ahead = self.git.text("rev-list", "--left-right", "--count", f"{LOCAL}{base}...{status.head}").split()
        return replace(status, branches=branches, base=Distance(LOCAL + base, int(ahead), int(behind)))


def parse_files(entries: Sequence[str]) -> dict[str, FileState]:
    """Reads the files in the output of `STATUS`."""
    files: dict[str, FileState] = {}
    for entry in entries:
        match entry[0]:
            case "1":
                _, letters, *_, path = entry.split(" ", 8)
                files[path] = "deleted" if "D" in letters else "added" if "A" in letters else "modified"
            case "u":
                files[entry.split(" ", 10)[-1]] = "conflicted"
            case "?":
                files[entry[2:].removesuffix("/")] = "repository" if entry.endswith("/") else "untracked"
    return dict(sorted(files.items()))


def remote_addresses(checkout: Checkout, kind: Literal["url", "pushurl"] = "url") -> dict[str, str]:
    """Returns each remote's first address, as the repository's settings spell it."""
    return {
        key.removeprefix("remote.").removesuffix(f".{kind}"): value
        for key, value in reversed(checkout.settings())
        if value and key.startswith("remote.") and key.endswith(f".{kind}")
    }


def push_remote(checkout: Checkout, branch: str | None) -> str | None:
    settings, remotes = dict(checkout.settings()), remote_addresses(checkout)
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    choices = (*map(settings.get, keys), "origin", *(remotes if len(remotes) == 1 else ()))
    return next((name for name in choices if branch and name in remotes), None)
