"""Chooses and lists the branches of worktrees."""

import itertools
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from broker.errors import RequestError
from broker.workspaces.git.process import Git
from broker.workspaces.git.status import OWN_PREFIX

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
    separator = "-" if tip_of(git, OWN_PREFIX) else "/"  # Git cannot have both `a` and `a/b`.
    return unused(git, f"{OWN_PREFIX}{separator}{words}", promised)


def unused(git: Git, name: str, promised: Collection[str] = ()) -> str:
    """Returns the name, with a number at its end if it is taken."""
    remote = (each.partition("/")[2] for each in _refs(git, "refs/remotes/"))
    taken = [f"{each}/".lower() for each in (*_refs(git, "refs/heads/"), *remote, *promised)]
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in candidates if not any(it.startswith(f"{each}/".lower()) for it in taken))


def existing(git: Git, branch: str) -> str:
    """Returns a branch's commit. One that only a remote has gets a local branch that tracks it. Raises RequestError."""
    remotes = [name for name in _refs(git, "refs/remotes/") if name.partition("/")[2] == branch != "HEAD"]
    if remotes and not tip_of(git, branch):
        remote = f"origin/{branch}" if f"origin/{branch}" in remotes else remotes[0]
        git.run("branch", "--track", "--", branch, f"refs/remotes/{remote}")
    if branch in _refs(git, "refs/heads/") and not branch.startswith("-") and (tip := tip_of(git, branch)):
        return tip
    raise RequestError("bad_worktree", f"The repository has no branch named {branch[:200]!r}.")


def available(git: Git, shared: Collection[str]) -> list[str]:
    """Lists the branches that a session can work on, the latest first. `shared` are checked out, but by Moorage."""
    order = ("--sort=-committerdate", f"--count={MAX_LISTED}")
    remote = (name.partition("/")[2] for name in _refs(git, "refs/remotes/", *order))
    busy = {*checked_out(git), "HEAD", ""} - set(shared)
    names = dict.fromkeys([*_refs(git, "refs/heads/", *order), *remote])
    return [name for name in names if name not in busy][:MAX_LISTED]


def require_free(git: Git, branch: str) -> None:
    if folder := checked_out(git).get(branch):
        raise RequestError(
            "bad_worktree", f"The branch {branch} is checked out in {folder}. Work there, or switch that to another."
        )


def remove_stale_lock(common_dir: Path, branch: str) -> None:
    """Removes a branch's lock if it is from before the boot. A power cut has left it, and git would never remove it."""
    import psutil

    lock = common_dir / "refs" / "heads" / f"{branch}.lock"
    with suppress(OSError):
        if lock.lstat().st_mtime < psutil.boot_time():
            lock.unlink()


def checked_out(git: Git) -> dict[str, str]:
    """Returns the branches that some checkout is on, each with that folder."""
    listed = git.text("for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", "refs/heads/")
    return {branch: folder for branch, _, folder in (line.partition(" ") for line in listed.split("\n")) if folder}


def current(git: Git) -> str | None:
    ref = git.find("symbolic-ref", "--quiet", "HEAD")
    return ref.removeprefix("refs/heads/") if ref else None


def tip_of(git: Git, branch: str | None) -> str | None:
    return git.find("show-ref", "--verify", "--hash", f"refs/heads/{branch}") if branch else None


def _refs(git: Git, prefix: str, *options: str) -> list[str]:
    listed = git.text("for-each-ref", "--format=%(refname)", *options, prefix)
    return [line.removeprefix(prefix) for line in listed.split("\n") if line]
