"""Applies the protection of git's files to a sandboxed command, and to the file tools."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

from tools.errors import ToolError
from tools.files.names import printable
from tools.sandbox.git import config, repositories
from tools.sandbox.git.hazards import Inspector
from tools.sandbox.git.plan import ProtectionPlan
from tools.sandbox.git.repositories import Area, FoundRepositories
from tools.sandbox.layout import Layout

GUARD = (
    *(sys.executable, "-I", "-S", "-c"),
    "import sys; sys.path.append(sys.argv[1]); from tools.sandbox.git.guard import main; main()",
    str(Path(__file__).parents[3]),
)
START_SECONDS = 60
SETUP_SECONDS = 30.0
"""A command that runs for longer is likely a job, beside which the person goes on working."""
MAX_WRITABLE_REPOSITORIES = 50
"""Each takes six mounts. Further ones are read-only as a whole, which takes two."""
PROGRAM_FOR_LOOKING = re.compile(
    r"core\.(fsmonitor|alternaterefscommand)|diff\.(external|.+\.(command|textconv))|(filter|hook)\..+|merge\..+\.driver"
    r"|gpg\.(.*program|.+command)|extensions\.partialclone|remote\..+\.promisor"
)
"""The settings with which `git status`, `log` or `diff` starts a program, or fetches."""


def protect(layout: Layout, home: Path, created: Path) -> list[str]:
    """Adds the mounts to a layout and starts a guard. Returns the launcher's arguments. Raises ToolError.

    `created` is the file in which guards list the repositories that the session's commands have made.
    """
    area = _area(layout, home)
    found = repositories.find(area)
    plan = _plan(area, found, created)
    if layout.workspace in plan.read_only:
        raise ToolError("Git's core.hooksPath names the workspace itself, so the sandbox cannot protect the hooks.")
    plan.make_placeholders()
    git_dirs = [each for each in found.git_dirs if each in plan.git_dirs]
    layout.freeze(sorted(plan.read_only, reverse=True))  # Inner ones first, or they would count as frozen already.
    layout.thaw(filter(_is_submodule, git_dirs[:MAX_WRITABLE_REPOSITORIES]))
    layout.freeze(git_dirs[MAX_WRITABLE_REPOSITORIES:])
    try:
        started = subprocess.run(
            GUARD,
            input=pickle.dumps((plan, created, SETUP_SECONDS)),
            capture_output=True,
            cwd="/",
            start_new_session=True,
            timeout=START_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ToolError("The sandbox's guard for git did not start in time.") from None
    if started.returncode:
        reason = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The sandbox's guard for git could not start: {reason}")
    return ["--guard", *started.stdout.decode().split()]


def require_writable(layout: Layout, home: Path, location: Path) -> None:
    """Raises ToolError if git could run what is written at a path. It is for the file tools, which have no guard."""
    area = _area(layout, home)
    if not area.holds(location):
        return
    if _is_in_git_dir(area, location) and location.parts[-2:] != ("info", "exclude"):
        raise ToolError(
            f"Refused: {printable(str(location))} would be one of git's own files, which can make git run programs "
            "outside the sandbox. Use git commands."
        )
    plan = _plan(area, repositories.find(area))
    if _is_protected(plan, location):
        raise ToolError(
            f"Refused: git takes hooks or settings from {printable(str(location))}, and would run them outside the "
            "sandbox. Only the person can change it."
        )


def configures_git(workspace: Path, location: Path) -> bool:
    """Says whether a path is one of git's own files, or holds hooks or settings of a repository around it."""
    area = Area(workspace, frozenset(), workspace)
    plan = ProtectionPlan(area)
    plan.add_shared()
    plan.add(repositories.find_around(location))
    return _is_in_git_dir(area, location) or _is_protected(plan, location)


def runs_programs_to_look(workspace: Path) -> bool:
    """Says whether a repository in or around the workspace would have git start a program even to look.

    The person's global settings are their own, and don't count.
    """
    found = (repositories.find(Area(workspace, frozenset(), workspace)), repositories.find_around(workspace))
    git_dirs = [each for one in found for each in (*one.git_dirs, *map(repositories.target_of, one.pointers))]
    for git_dir in git_dirs:
        files = [file for file in config.with_includes(repositories.own_config_files(git_dir)) if os.path.lexists(file)]
        for settings in map(config.read, files):
            if settings is None or any(PROGRAM_FOR_LOOKING.fullmatch(key) for key, _ in settings):
                return True
        hooks = repositories.folders_named("core.hookspath", files, git_dir.parent)
        hooks.add(repositories.common_dir(git_dir) / "hooks")
        if any(os.path.lexists(folder / "post-index-change") for folder in hooks):
            return True
    return False


def _is_protected(plan: ProtectionPlan, location: Path) -> bool:
    return any(map(location.is_relative_to, (*plan.read_only, *plan.missing_folders, *plan.missing_files, *plan.fixed)))


def _area(layout: Layout, home: Path) -> Area:
    roots = {layout.workspace, *layout.git_dirs}
    inside = (place for place in layout.rights if not roots.isdisjoint(place.parents))
    excluded = frozenset(str(place) for place in inside if layout.right(place) != "write")
    return Area(layout.workspace, excluded, Path(os.path.realpath(home)), tuple(layout.git_dirs))


def _plan(area: Area, found: FoundRepositories, created: Path | None = None) -> ProtectionPlan:
    """Works out what to protect.

    The session's own repositories stay unprotected, so that it can configure and delete them. One that has a hazard
    now got it from the person, so it is theirs.
    """
    listed = (config.read_file(created) if created else None) or b""
    own = {Path(os.fsdecode(each)) for each in listed.split(b"\0") if each}
    plan = ProtectionPlan(area)
    plan.add_shared()
    plan.add(repositories.find_around(area.workspace))
    plan.add(found.select(lambda path: path not in own))
    inspector = Inspector(plan, found)
    for one in (found.select({path}.__contains__) for path in found.paths if path in own):
        if inspector.inspect(one.parts):
            plan.add(one)
    return plan


def _is_submodule(git_dir: Path) -> bool:
    return any(folder.name == "modules" and repositories.is_git_dir(folder.parent) for folder in git_dir.parents)


def _is_in_git_dir(area: Area, location: Path) -> bool:
    """Says whether a path lies in a git directory, or would complete one."""
    steps = (path for path in (location, *location.parents) if area.holds(path.parent))
    return any(path.name.lower() == ".git" or repositories.is_git_dir(path.parent, [path.name]) for path in steps)
