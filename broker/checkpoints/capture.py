"""Copies the workspace into the repository, and says what it left out. It blocks."""

import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from broker.checkpoints.excludes import excludes
from broker.checkpoints.git import Git, GitFailed, NoCheckpoint

MAX_FILE_BYTES = 10_000_000
MAX_FILES = 50_000
MAX_NEW_BYTES = 500_000_000
SCAN_SECONDS = 20
PACKED_FROM = 100
"""From this many new files on, one pack is much faster to write than an object for each."""
NOTHING = "0" * 40

Reason = Literal["ignored", "large", "repository", "unreadable"]
LeftOut = Mapping[str, Reason]
"""By path; that of a folder ends in a slash."""


@dataclass
class _Survey:
    known: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    gone: set[str] = field(default_factory=set)
    left_out: dict[str, Reason] = field(default_factory=dict)


def capture(repository: Path, workspace: str) -> tuple[str, LeftOut]:
    """The id of a tree that holds the workspace as it is now."""
    git = Git(repository, workspace)
    # Only one capture runs at a time, so a lock is what a crash has left.
    (repository / "index.lock").unlink(missing_ok=True)
    (repository / "info" / "exclude").write_bytes(excludes(Path(workspace)))
    try:
        return _capture(git, workspace)
    except GitFailed:  # A file changed while git read it, or the index, which is only a cache, is damaged.
        (repository / "index").unlink(missing_ok=True)
        return _capture(git, workspace)


def reason_for(left_out: LeftOut, path: str) -> Reason | None:
    return left_out.get(path) or next((left_out[folder] for folder in _folders([path]) if folder in left_out), None)


def _capture(git: Git, workspace: str) -> tuple[str, LeftOut]:
    survey = _survey(git, workspace)
    _drop_newly_left_out(git, workspace, survey)
    fresh = _admit(workspace, survey)
    if survey.gone:
        git.run("update-index", "-z", "--index-info", input=_lines(f"0 {NOTHING}\t{path}" for path in survey.gone))
    if fresh:
        settings = {"core.bigFileThreshold": "1"} if len(fresh) >= PACKED_FROM else {}
        git.run(
            "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=_lines(fresh), settings=settings
        )
    return git.run("write-tree", "--missing-ok").decode().strip(), survey.left_out


def _survey(git: Git, workspace: str) -> _Survey:
    """The repository has no commit, so its status names every file, with how it differs from the last capture."""
    arguments = ("--porcelain", "-z", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=all")
    status = git.run("status", "--no-renames", *arguments, seconds=SCAN_SECONDS)
    survey = _Survey()
    for line in _parts(status):
        mark, path = line[1], line[3:]
        if mark == "!":
            survey.left_out[path] = "ignored"
        elif path.endswith("/"):
            survey.left_out[path] = "repository"
        elif mark == "D":
            survey.gone.add(path)
        else:
            if mark != "?":
                survey.known.append(path)
            if mark != " ":
                survey.changed.append(path)
    return survey


def _drop_newly_left_out(git: Git, workspace: str, survey: _Survey) -> None:
    """Git goes on following a file that it knows, even once that is ignored or its folder has become a repository."""
    if survey.known and any(path.endswith(".gitignore") for path in (*survey.changed, *survey.left_out)):
        ignored = git.run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        newly = set(_parts(ignored)) - survey.gone
        survey.left_out |= dict.fromkeys(newly, "ignored")
        survey.gone |= newly
    folders = _folders([*survey.known, *survey.gone])
    if nested := tuple(folder for folder in folders if os.path.lexists(f"{workspace}/{folder}.git")):
        survey.left_out |= dict.fromkeys(nested, "repository")
        survey.gone |= {path for path in (*survey.known, *survey.changed) if path.startswith(nested)}


def _admit(workspace: str, survey: _Survey) -> list[str]:
    """The changed files that go in. The others are noted as gone, and why."""
    if len({*survey.known, *survey.changed} - survey.gone) > MAX_FILES:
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
        raise NoCheckpoint(f"Checkpoints are off: the workspace has over {MAX_NEW_BYTES // 10**6} MB to copy.")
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
