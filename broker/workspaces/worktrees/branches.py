"""Chooses the branch of a new worktree."""

import itertools
import re
import unicodedata
from collections.abc import Collection

from broker.errors import RequestError
from broker.workspaces.worktrees.git import Git

PREFIX = "moorage"
SLUG_CHARACTERS = 40
MAX_LISTED = 200


def slug(text: str) -> str:
    """Returns the first words of a text, in a form that is safe in the name of a branch or a folder."""
    plain = "".join(each for each in unicodedata.normalize("NFKD", text[:400]) if not unicodedata.combining(each))
    joined = "-".join(re.findall(r"[a-z0-9]+", plain.lower().replace("'", "")))
    if len(joined) <= SLUG_CHARACTERS:
        return joined
    return joined[: SLUG_CHARACTERS + 1].rpartition("-")[0] or joined[:SLUG_CHARACTERS]


def new_name(git: Git, words: str, promised: Collection[str]) -> str:
    """Returns a name that no branch has, here or on a remote: a push would otherwise join somebody's work."""
    local = git.refs("refs/heads/")
    separator = "-" if PREFIX in local else "/"  # Git cannot have both `a` and `a/b`.
    remote = (name.partition("/")[2] for name in git.refs("refs/remotes/"))
    return unused(f"{PREFIX}{separator}{words}", {*local, *remote, *promised})


def unused(name: str, taken: Collection[str]) -> str:
    """Returns the name, with a number at its end if it is taken."""
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in candidates if not any(f"{it.lower()}/".startswith(f"{each}/".lower()) for it in taken))


def existing(git: Git, branch: str) -> str:
    """Returns a branch's commit. One that only a remote has gets a local branch that tracks it. Raises RequestError."""
    if not git.tip_of(branch) and branch != "HEAD":
        remotes = [name for name in git.refs("refs/remotes/") if name.partition("/")[2] == branch]
        if remotes:
            remote = f"origin/{branch}" if f"origin/{branch}" in remotes else remotes[0]
            git.run("branch", "--track", "--", branch, f"refs/remotes/{remote}")
    if tip := git.tip_of(branch):
        return tip
    raise RequestError("bad_worktree", f"The repository has no branch named {branch[:200]!r}.")


def available(git: Git, shared: Collection[str]) -> list[str]:
    """Lists the branches that a session can work on, the latest first. `shared` are checked out, but by Moorage."""
    order = ("--sort=-committerdate", f"--count={MAX_LISTED}")
    remote = (name.partition("/")[2] for name in git.refs("refs/remotes/", *order))
    busy = {*git.checked_out(), "HEAD", ""} - set(shared)
    return [name for name in dict.fromkeys([*git.refs("refs/heads/", *order), *remote]) if name not in busy][
        :MAX_LISTED
    ]
