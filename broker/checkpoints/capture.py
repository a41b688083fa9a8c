"""Copies the workspace into the repository, and says what it left out. It blocks."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from broker.checkpoints.cache import tree_of_index
from broker.checkpoints.excludes import excludes, rule_for_folder
from broker.checkpoints.git import Git, GitFailed, NoCheckpoint
from tools.text import MB, human_size

MAX_FILE_BYTES = 10 * MB
MAX_FILES = 50_000
MAX_NEW_BYTES = 500 * MB
SCAN_SECONDS = 20
PACKED_FROM = 100
"""From this many new files on, one pack is much faster to write than an object for each."""
ONE_PACK = {"core.bigFileThreshold": "1"}
SPLIT_INDEX = {"core.splitIndex": "true"}
"""Git then writes only the entries that changed. No other index may be split: that would expire this one's base."""
NOTHING = "0" * 40
UNCHANGED = "A  "
NOT_OPENED = re.compile(r"^warning: could not open directory '(.+?)/?': [^'\n]+$", re.MULTILINE | re.DOTALL)

Reason = Literal["ignored", "home", "large", "repository", "unreadable"]
LeftOut = Mapping[str, Reason]
"""By path; that of a folder ends in a slash."""


@dataclass
class _Survey:
    unchanged: list[str]
    changed: list[str] = field(default_factory=list)
    gone: set[str] = field(default_factory=set)
    left_out: dict[str, Reason] = field(default_factory=dict)
    not_opened: set[str] = field(default_factory=set)
    """Folders that git only warns of."""

    def leave_out(self, folders: Iterable[str], reason: Reason) -> None:
        if starts := tuple(folders):
            self.gone |= {path for path in (*self.unchanged, *self.changed) if path.startswith(starts)}
            outside = {path: why for path, why in self.left_out.items() if not path.startswith(starts)}
            self.left_out = outside | dict.fromkeys(starts, reason)


def capture(repository: Path, workspace: str, home: str | None) -> tuple[str, LeftOut]:
    """The id of a tree that holds the workspace as it is now, but for Moorage's `home`, if that is a folder in it."""
    git = Git(repository, workspace)
    # Only one capture runs at a time, so a lock is what a crash has left.
    (repository / "index.lock").unlink(missing_ok=True)
    rules = excludes(Path(workspace))
    if home:  # This only saves git the way through it: a .gitignore can overrule it.
        rules += rule_for_folder(home)
    try:
        return _capture(git, workspace, home, rules)
    except GitFailed:  # A file changed while git read it, or the index, which is only a cache, is damaged.
        (repository / "index").unlink(missing_ok=True)
        return _capture(git, workspace, home, rules)


def reason_for(left_out: LeftOut, path: str) -> Reason | None:
    return left_out.get(path) or next((left_out[folder] for folder in _folders([path]) if folder in left_out), None)


def _capture(git: Git, workspace: str, home: str | None, rules: bytes) -> tuple[str, LeftOut]:
    exclude = git.path / "info" / "exclude"
    if has_new_rules := not (exclude.exists() and exclude.read_bytes() == rules):
        exclude.write_bytes(rules)
    survey = _survey(git)
    if has_new_rules or any(path.endswith(".gitignore") for path in (*survey.changed, *survey.gone, *survey.left_out)):
        _drop_newly_ignored(git, survey)
    # Git goes on following the files that it knows in a folder that has become a repository.
    folders = _folders([*survey.unchanged, *survey.changed, *survey.gone])
    survey.leave_out((each for each in folders if os.access(f"{workspace}/{each}.git", os.F_OK)), "repository")
    survey.leave_out((each for each in folders | survey.not_opened if _is_shut(f"{workspace}/{each}")), "unreadable")
    survey.leave_out([f"{home}/"] if home else [], "home")
    fresh = _admit(workspace, survey)
    if survey.gone:
        git.run("update-index", "-z", "--index-info", input=_lines(f"0 {NOTHING}\t{path}" for path in survey.gone))
    if fresh:
        settings = SPLIT_INDEX | (ONE_PACK if len(fresh) >= PACKED_FROM else {})
        git.run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=_lines(fresh), settings=settings
        )
    return tree_of_index(git, workspace), survey.left_out


def _survey(git: Git) -> _Survey:
    """The repository has no commit, so its status names every file, with how it differs from the last capture."""
    arguments = ("--porcelain", "-z", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=all")
    warnings = bytearray()
    lines = _parts(git.run("status", "--no-renames", *arguments, seconds=SCAN_SECONDS, on_warnings=warnings.extend))
    survey = _Survey([line[3:] for line in lines if line[:3] == UNCHANGED])
    survey.not_opened = {f"{folder}/" for folder in NOT_OPENED.findall(os.fsdecode(bytes(warnings)))}
    for line in [line for line in lines if line[:3] != UNCHANGED]:
        mark, path = line[1], line[3:]
        if mark == "!":
            survey.left_out[path] = "ignored"
        elif path.endswith("/"):
            survey.left_out[path] = "repository"
        elif mark == "D":
            survey.gone.add(path)
        else:
            survey.changed.append(path)
    return survey


def _is_shut(folder: str) -> bool:
    return not os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder)


def _drop_newly_ignored(git: Git, survey: _Survey) -> None:
    """Git goes on following a file that it knows, even once that is ignored."""
    if (git.path / "index").exists():
        newly = set(_parts(git.run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))) - survey.gone
        survey.left_out |= dict.fromkeys(newly, "ignored")
        survey.gone |= newly


def _admit(workspace: str, survey: _Survey) -> list[str]:
    """The changed files that go in. The others are noted as gone, and why."""
    found = [*survey.unchanged, *survey.changed]
    if len(found) > MAX_FILES and len(set(found) - survey.gone) > MAX_FILES:
        raise NoCheckpoint(f"Checkpoints are off: the workspace has over {MAX_FILES:,} files that are not ignored.")
    fresh, size = [], 0
    for path in (path for path in survey.changed if path not in survey.gone):
        try:
            status = os.lstat(whole := f"{workspace}/{path}")
        except OSError:
            survey.gone.add(path)
            continue
        if stat.S_ISDIR(status.st_mode):
            survey.left_out[f"{path}/"] = "repository"  # Git calls a file that became any other folder deleted.
        elif not (stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(whole, os.R_OK))):
            survey.left_out[path] = "unreadable"
        elif status.st_size > MAX_FILE_BYTES:
            survey.left_out[path] = "large"
        else:
            fresh.append(path)
            size += status.st_size
            continue
        survey.gone.add(path)
    if size > MAX_NEW_BYTES:
        raise NoCheckpoint(f"Checkpoints are off: the workspace has over {human_size(MAX_NEW_BYTES)} to copy.")
    return fresh


def _folders(paths: Iterable[str]) -> set[str]:
    folders, level = set[str](), {path.rpartition("/")[0] for path in paths}
    while level := level - folders - {""}:
        folders |= level
        level = {folder.rpartition("/")[0] for folder in level}
    return {f"{folder}/" for folder in folders}


def _parts(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\0" for line in lines))
