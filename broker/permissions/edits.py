"""Decides which file changes the mode `edits` lets run: those in the workspace that make nothing run later."""

import os
from pathlib import Path

from tools.sandbox import places
from tools.sandbox.git import protection
from tools.skills.call_patterns import locate

RUN_UNASKED = """
    .git .gitmodules .githooks .husky .pre-commit-config.yaml lefthook.yml .lefthook.yml
    .claude .claude.json .mcp.json .agents .moorage .codex .cursor .gemini .opencode opencode.json opencode.jsonc .pi
    .vscode .idea .zed .devcontainer .devcontainer.json .nvim.lua .exrc .dir-locals.el
    .envrc mise.toml .mise.toml .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs
    .profile .bashrc .bash_profile .zshrc .zshenv .zprofile .gitconfig
"""
"""The files and folders from which git, agents, editors and shells take programs that nobody starts by name."""

OUTSIDE = "The mode Edits asks about this file because it is outside the workspace."
RUNS_LATER = "The mode Edits asks about this file because it can make a program run later, without asking."


def reason_to_ask(path: str, workspace: Path, home: Path) -> str | None:
    """Returns why a change to this path does not run unasked. It reads the disk, so call it in a thread."""
    if is_plain_edit(path, workspace, home):
        return None
    return RUNS_LATER if locate(workspace, path).is_relative_to(workspace) else OUTSIDE


def is_plain_edit(path: str, workspace: Path, home: Path) -> bool:
    """Says whether a change to this path runs unasked. It reads the disk, so call it in a thread."""
    location, names = locate(workspace, path), RUN_UNASKED.split()
    if not location.is_relative_to(workspace):
        return False
    spelled = Path(os.path.relpath(workspace / os.path.expanduser(path), workspace))
    if any(part.casefold() in names for part in (*spelled.parts, *location.relative_to(workspace).parts)):
        return False
    guarded = [
        *(workspace / name for name in names),  # Each may be a link to another place in the workspace.
        *(folder for _, folder in places.searched(workspace)),
        *places.run_outside(workspace),
        home,
    ]
    inside = (real for each in guarded if workspace in (real := Path(os.path.realpath(each))).parents)
    return not (
        any(map(location.is_relative_to, inside))
        or _is_setting_of_the_person(location, workspace)
        or protection.configures_git(workspace, location)
    )


def _is_setting_of_the_person(location: Path, workspace: Path) -> bool:
    """Says whether a workspace that holds the home folder would get a hidden entry there, even a new one."""
    home = Path(os.path.realpath(Path.home()))
    return places.holds_home(workspace) and home in location.parents and location.parts[len(home.parts)][0] == "."
