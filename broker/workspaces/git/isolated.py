"""Runs git outside the sandbox, on a repository whose hooks and settings an agent may have written. It blocks.

Git reads both from the repository's common directory. Here it gets a stand-in for that, with links to the real objects
and refs, and only those settings that are plain data. The person's global settings hold, apart from hooks.

A submodule has settings of its own, and `status`, `diff`, `add` and `commit` start git in it. So give the first two
`--ignore-submodules=dirty`, and use `update-index` and `make_commit` for the others.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from broker.workspaces.git.process import Git, git_environment
from tools.common import durable
from tools.common.git import GitError, find_git, join_names, split_names
from tools.files.work_tree import repository_of
from tools.sandbox.git import config, repositories
from tools.shell.environment import command_environment

DATA_KEY = re.compile(
    r"""core\.(repositoryformatversion|filemode|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol
             |excludesfile|sharedrepository|sparsecheckout|sparsecheckoutcone)
    | extensions\.(objectformat|refstorage|partialclone|relativeworktrees) | index\.sparse
    | (user|author|committer)\.(name|email) | commit\.gpgsign
    | remote\..+\.(url|pushurl|fetch|promisor) | remote\.pushdefault | branch\..+\.(remote|pushremote|merge)""",
    re.VERBOSE,
)
LINKED = ("objects", "refs", "packed-refs", "reftable", "logs", "HEAD", "shallow", "worktrees", "lfs", "info/exclude")
SYNCED = {"core.fsync": "added", "core.fsyncMethod": "batch"}
"""Without these, a power cut can leave an empty branch or object, which breaks the whole repository."""
SETTINGS = {
    **SYNCED,
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
ANONYMOUS = {"user.name": "Moorage", "user.email": "moorage@localhost"}


@dataclass(frozen=True)
class Checkout:
    """Where a working tree and its repository are."""

    top: Path
    git_dir: Path
    common_dir: Path
    """The same as `git_dir`, unless this is a linked worktree."""

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        """Finds the checkout that a folder lies in, without running git."""
        top = repository_of(folder) if os.path.isdir(folder) else None
        if top is None:
            return None
        git_dir = Path(os.path.realpath(repositories.target_of(top / ".git")))
        common_dir = Path(os.path.realpath(repositories.common_dir(git_dir)))
        return cls(top, git_dir, common_dir) if os.path.isfile(git_dir / "HEAD") else None

    def prefix_of(self, folder: Path) -> str:
        """Returns the way from the top to a folder: empty, or with a slash at its end."""
        return "".join(f"{part}/" for part in folder.relative_to(self.top).parts)

    def settings(self) -> list[config.Setting]:
        """Reads the repository's own settings, without the files that they include."""
        files = (self.common_dir / "config", self.git_dir / "config.worktree")
        return [setting for file in files for setting in config.read(file) or ()]

    def siblings(self) -> list["Checkout"]:
        """Lists the repository's checkouts, this one included. Each must point back, or it could be any folder."""
        pointers = (config.read_file(file) or b"" for file in self.common_dir.glob("worktrees/*/gitdir"))
        linked = (Path(self.common_dir, "worktrees/any", os.fsdecode(each.strip(b"\n\0"))) for each in pointers)
        tops = {self.top, self.common_dir.parent, *(Path(os.path.realpath(each.parent)) for each in linked)}
        found = (Checkout.around(top) for top in sorted(tops))
        return list(dict.fromkeys(each for each in found if each and each.common_dir == self.common_dir))


@contextmanager
def isolated_git(folder: Path, *, protocols: str = "") -> Iterator[Git]:
    """Yields a git for the checkout that a folder lies in, which runs at its top. Raises GitError.

    It reaches no remote but by `protocols`, such as `https:ssh`. What it writes to the settings is dropped, and
    `git worktree` takes `records_git` instead.
    """
    checkout = _checkout_around(folder)
    stand_in = Path(mkdtemp(prefix="moorage-git-"))  # A git that outlives the server still needs it.
    try:
        (stand_in / "info").mkdir()
        for each in LINKED:
            (stand_in / each).symlink_to(checkout.common_dir / each)
        data = (setting for setting in checkout.settings() if _is_data(*setting))
        (stand_in / "config").write_bytes(config.serialize(data))
        environment = outside_environment() | {
            "GIT_DIR": str(checkout.git_dir),
            "GIT_COMMON_DIR": str(stand_in),
            "GIT_WORK_TREE": str(checkout.top),
            "GIT_ALLOW_PROTOCOL": protocols,
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_OPTIONAL_LOCKS": "0",
        }
        yield Git([find_git(), *as_options(SETTINGS)], checkout.top, environment)
    finally:
        shutil.rmtree(stand_in, ignore_errors=True)


@contextmanager
def syncing(folder: Path) -> Iterator[None]:
    """Syncs what the block adds to the repository of a folder. Git never syncs the names of its files."""
    checkout, began = _checkout_around(folder), time.time()
    yield
    durable.sync_tree(checkout.common_dir, since=began)


def records_git(folder: Path) -> Git:
    """Returns a git for the commands that write the repository's own records, and so need its real directory.

    It runs no hook, but it does read the settings. So use it only for what opens no file of a working tree: `config`,
    `branch`, and `worktree` with `add --no-checkout`, `remove --force`, `prune` or `list`.
    """
    checkout = _checkout_around(folder)
    places = {"GIT_DIR": str(checkout.git_dir), "GIT_WORK_TREE": str(checkout.top), "GIT_ALLOW_PROTOCOL": ""}
    return Git([find_git(), *as_options(SETTINGS)], checkout.top, outside_environment() | places)


def outside_environment() -> dict[str, str]:
    """Returns the variables for git and `gh`. A relative entry of PATH would find the agent's programs."""
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    return git_environment(command_environment((), ())) | {"PATH": path}


def as_options(settings: dict[str, str]) -> list[str]:
    return [part for name, value in settings.items() for part in ("-c", f"{name}={value}")]


def identity_of(git: Git) -> dict[str, str]:
    """Returns the name and the address that the person has given git, as settings, or else `ANONYMOUS`."""
    found = re.match("(.+) <(.*)>", git.find("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT") or "")
    return {"user.name": found[1], "user.email": found[2]} if found else ANONYMOUS


def make_commit(git: Git, tree: str, parents: list[str], message: str, *, may_sign: bool = True) -> str:
    """Writes a commit that no branch has yet, and returns its id. It is signed if the person's commits are."""
    identity = as_options(identity_of(git))
    signing = ["-S"] if may_sign and git.find("config", "--type=bool", "commit.gpgsign") == "true" else []
    ancestry = [part for parent in parents for part in ("-p", parent)]
    return git.text(*identity, "commit-tree", *signing, *ancestry, tree, input=f"{message.strip()}\n".encode())


def require_no_own_filter(git: Git, names: list[str]) -> None:
    """Raises GitError if one of these files needs a filter that only the repository defines, as git-crypt's do."""
    checkout = Checkout.around(git.folder)
    keys = (key for key, _ in (checkout.settings() if checkout else ()) if key.startswith("filter."))
    own = {key.removeprefix("filter.").rpartition(".")[0] for key in keys}
    own -= {each for each in own if git.find("config", "--get-regexp", rf"^filter\.{re.escape(each)}\.")}
    if own:
        fields = split_names(git.run("check-attr", "-z", "--stdin", "filter", input=join_names(names)))
        for name, needed in zip(fields[::3], fields[2::3], strict=True):
            if needed in own:
                raise GitError(f"{name} needs the repository's own filter {needed}, which Moorage does not run")


def require_no_links(checkout: Checkout) -> None:
    """Raises GitError if a place that git writes to is a link, since it would write wherever that leads."""
    own, common = checkout.git_dir, checkout.common_dir
    trees = {own / "logs", common / "logs", common / "refs", common / "reftable"}
    singles = (own / "index", common / "packed-refs", common / "worktrees", *common.glob("objects/*"))
    for path in (*singles, *trees, *(path for tree in trees for path in tree.rglob("*"))):
        if path.is_symlink():
            raise GitError(f"{path} is a link, so git would write outside the repository.")


def _is_data(key: str, value: str | None) -> bool:
    if key.endswith(".fetch") and ":refs/remotes/" not in (value or ""):  # A push would move the refs that it names.
        return False
    return bool(DATA_KEY.fullmatch(key))


def _checkout_around(folder: Path) -> Checkout:
    checkout = Checkout.around(folder)
    if checkout is None:
        raise GitError(f"{folder} is not in a git repository")
    return checkout
