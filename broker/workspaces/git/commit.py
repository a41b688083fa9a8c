"""Commits chosen files, with the repository's hooks, and leaves whatever else is staged as it is. It blocks."""

from collections.abc import Callable, Sequence

from broker.errors import ConflictError
from broker.workspaces.git.isolated import (
    SYNCED,
    Checkout,
    as_options,
    identity_of,
    isolated_git,
    make_commit,
    records_git,
    require_no_links,
    syncing,
)
from broker.workspaces.git.process import Git
from broker.workspaces.git.status import GitStatus, GitWorkspace
from tools.common.git import GitError, join_names
from tools.common.text import some_of

COMMIT_SECONDS = 600
PATHS_ON_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")


class NothingToCommitError(ConflictError):
    def __init__(self) -> None:
        super().__init__("nothing_to_commit", "There is nothing to commit.")


def commit(
    workspace: GitWorkspace,
    status: GitStatus,
    paths: Sequence[str],
    message: str,
    writer: Callable[[], Git],
    *,
    is_sandboxed: bool,
) -> str:
    """Commits the files as they are now, and returns the commit's id. `writer` gives a git for one command."""
    require_resolved(status)
    is_merging = workspace.git.commit_of("MERGE_HEAD") is not None
    if not (paths or is_merging):
        raise NothingToCommitError

    def specs(chosen: Sequence[str]) -> bytes:
        return join_names(f":(literal){workspace.prefix}{path}" for path in chosen)

    settings = SYNCED | identity_of(records_git(workspace.folder))  # A sandbox may hide the file with the identity.
    if is_sandboxed:  # The person's keys are hidden there.
        settings = settings | {"commit.gpgSign": "false"}
    new = [path for path in paths if status.files[path] == "untracked"]
    if new:
        writer().run("add", "--intent-to-add", *PATHS_ON_INPUT, input=specs(new))
    chosen = ["--include" if is_merging else "--only", *PATHS_ON_INPUT] if paths else []  # A merge goes in whole.
    try:
        arguments = (*as_options(settings), "commit", "--quiet", "--cleanup=whitespace", f"--message={message}")
        with syncing(workspace.folder):
            ended = writer().attempt(*arguments, *chosen, input=specs(paths), seconds=COMMIT_SECONDS)
        if ended.status and not ended.messages.strip() and b"nothing" in ended.output:
            raise NothingToCommitError
        ended.check()
    except (GitError, ConflictError):
        if new:
            names = join_names(workspace.prefix + path for path in new)
            writer().attempt("update-index", "--force-remove", "-z", "--stdin", input=names)
        raise
    made = workspace.git.text("rev-parse", "HEAD")
    return _signed(workspace, made) if is_sandboxed else made


def save_identity(checkout: Checkout, name: str, email: str) -> None:
    for key, value in (("user.name", name), ("user.email", email)):
        records_git(checkout.top).run("config", "--local", "--", key, value)


def require_resolved(status: GitStatus) -> None:
    if conflicted := [path for path, state in status.files.items() if state == "conflicted"]:
        raise ConflictError("unresolved", f"Resolve the conflicts in {some_of(conflicted)} and `git add` them first.")


def _signed(workspace: GitWorkspace, unsigned: str) -> str:
    """Replaces a commit from the sandbox with a signed one, if the person signs theirs."""
    with syncing(workspace.folder), isolated_git(workspace.folder) as git:
        if git.find("config", "--type=bool", "commit.gpgsign") != "true":
            return unsigned
        facts = git.text("log", "-1", "--no-show-signature", "--format=%T %P%n%B", unsigned, "--")
        ids, _, message = facts.partition("\n")
        tree, *parents = ids.split()
        try:
            signed = make_commit(git, tree, parents, message)
        except GitError as error:
            raise GitError(f"The commit was made, but could not be signed: {error}") from None
        require_no_links(workspace.checkout)
        git.run("update-ref", "-m", "sign", "HEAD", signed, unsigned)
        return signed
