"""Runs git for making and removing worktrees."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tools.common.git import GitError, GitProcess, GitTimeoutError, split_names
from tools.files.work_tree import CONFIG_VARIABLES, NO_FETCHING

SECONDS = 600
SETTINGS = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "submodule.recurse": "false", "gc.auto": "0"}


@dataclass(frozen=True)
class Git:
    """A checkout, and the git directory that belongs to it."""

    top: Path
    git_dir: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, *arguments: str, input: bytes = b"") -> bytes:
        inherited = {name: os.environ[name] for name in (*CONFIG_VARIABLES, "PATH") if name in os.environ}
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top), "LC_ALL": "C"}
        environment = inherited | places | NO_FETCHING | dict(self.variables)
        with GitProcess(arguments, cwd=self.top, environment=environment, settings=SETTINGS) as git:
            return git.finish(SECONDS, input)

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).rstrip("\n")

    def names(self, *arguments: str) -> list[str]:
        return split_names(self.run(*arguments))

    def ask(self, *arguments: str) -> str | None:
        """Returns what git prints, or None if it answers no with its status."""
        try:
            return self.text(*arguments)
        except GitTimeoutError:
            raise
        except GitError:
            return None

    def commit_of(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def tip_of(self, branch: str) -> str | None:
        return self.ask("show-ref", "--verify", "--hash", f"refs/heads/{branch}")

    def current_branch(self) -> str | None:
        ref = self.ask("symbolic-ref", "--quiet", "HEAD")
        return ref.removeprefix("refs/heads/") if ref else None

    def refs(self, prefix: str, *options: str) -> list[str]:
        """Lists the refs that start with a prefix, without it."""
        listed = self.text("for-each-ref", "--format=%(refname)", *options, prefix)
        return [line.removeprefix(prefix) for line in listed.splitlines()]

    def checked_out(self) -> dict[str, str]:
        """Returns the branches that some worktree has checked out, each with that folder."""
        listed = self.text("for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", "refs/heads/")
        return {branch: folder for branch, _, folder in (line.partition(" ") for line in listed.splitlines()) if folder}

    def common_dir(self) -> Path:
        return Path(os.path.realpath(self.top / self.text("rev-parse", "--git-common-dir")))

    def submodules(self) -> dict[str, str]:
        """Returns the path of each submodule in the index, with its commit."""
        entries = (entry.partition("\t") for entry in self.names("ls-files", "-z", "--stage"))
        return {path: facts.split()[1] for facts, _, path in entries if facts.startswith("160000 ")}
