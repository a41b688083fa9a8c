"""Pushes a branch, outside the sandbox and with the person's own credentials. It blocks."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from broker.errors import ConflictError
from broker.workspaces.clone import CREDENTIALS, PROTOCOLS, SIGN_IN, UNKNOWN_HOST
from broker.workspaces.git.isolated import Checkout, isolated_git, records_git, require_no_links
from broker.workspaces.git.process import FinishedProgram
from broker.workspaces.git.status import LOCAL, REMOTE, GitStatus
from tools.common.git import GitError
from tools.common.text import valid
from tools.sandbox.links import follow

PUSH_SECONDS = 600
FETCH_NO_MORE = ("--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
OVER_THE_NETWORK = re.compile(r"(?!file://)[^/]+:")
IS_BEHIND = re.compile(rb"\[rejected\] \((fetch first|non-fast-forward)\)")
NEEDS_SIGN_IN = "{} needs a sign-in. Give the server's user an SSH key, or a credential helper in its global settings."


@dataclass(frozen=True)
class PushTarget:
    """Where a branch is pushed. It keeps its name there, whichever branch it follows."""

    remote: str
    branch: str
    addresses: list[str]

    @property
    def address(self) -> str:
        """The addresses without passwords, to be shown."""
        return valid(CREDENTIALS.sub(r"\1", ", ".join(self.addresses)))


def destination(checkout: Checkout, status: GitStatus, writable: Iterable[Path]) -> PushTarget:
    """Returns where the branch is pushed.

    Raises ConflictError if that is nowhere, or in a folder that an agent can write: its hooks would run.
    """
    if not (status.branch and status.head):
        raise ConflictError("no_branch", "No branch with a commit is checked out.")
    if not status.remote:
        raise ConflictError("no_remote", "The repository has no remote to push to. Add one with `git remote add`.")
    with isolated_git(checkout.top) as git:
        addresses = git.text("remote", "get-url", "--push", "--all", "--", status.remote).split("\n")
    folders = [Path("/proc"), *writable]
    for address in (each for each in addresses if not OVER_THE_NETWORK.match(each)):
        path = "/" + unquote(address[7:]).partition("/")[2] if address.startswith("file://") else address
        for ending in ("", ".git", "/.git"):
            real, links = follow(checkout.top / os.path.expanduser(path + ending))
            if any(place.is_relative_to(folder) for place in (real, *links) for folder in folders):
                reason = f"{status.remote} lies in a folder that the agent can write, so its hooks are not safe to run."
                raise ConflictError("no_remote", valid(reason))
    return PushTarget(status.remote, status.branch, addresses)


def push(checkout: Checkout, to: PushTarget) -> None:
    """Pushes the one branch, never by force, and makes it follow its copy. Raises ConflictError and GitError."""
    ref = LOCAL + to.branch
    require_no_links(checkout)
    with isolated_git(checkout.top, protocols=PROTOCOLS) as git:
        if any(checkout.common_dir.glob("lfs/objects/*")):  # Its pre-push hook would do this.
            _check(git.attempt("lfs", "push", "--", to.remote, ref, seconds=PUSH_SECONDS), to)
        options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")
        ended = git.attempt("push", *options, "--", to.remote, f"{ref}:{ref}", seconds=PUSH_SECONDS)
        if IS_BEHIND.search(ended.output):
            copy = f"{to.remote}/{to.branch}"
            # A sandboxed agent has no credentials with which to get them.
            git.attempt("fetch", *FETCH_NO_MORE, "--", to.addresses[0], f"+{ref}:{REMOTE}{copy}")
            reason = f"{copy} has commits that this branch lacks. Merge them in, and push again."
            raise ConflictError("push_rejected", valid(reason))
        _check(ended, to)
    if f"branch.{to.branch}.merge" not in dict(checkout.settings()):
        for key, value in (("remote", to.remote), ("merge", ref)):
            records_git(checkout.top).attempt("config", "--local", "--", f"branch.{to.branch}.{key}", value)


def _check(ended: FinishedProgram, to: PushTarget) -> None:
    if ended.status and "Host key verification failed" in ended.messages:
        raise ConflictError("push_sign_in", UNKNOWN_HOST)
    if ended.status and SIGN_IN.search(ended.messages):
        raise ConflictError("push_sign_in", NEEDS_SIGN_IN.format(to.address))
    try:
        ended.check()
    except GitError as error:
        raise GitError(CREDENTIALS.sub(r"\1", str(error))) from None
