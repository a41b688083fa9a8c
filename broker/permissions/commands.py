"""Decides whether rules cover a shell command, part by part, and works out the rules to offer for one.

A command that only looks as a whole runs on a read-only disk. Where there is none, or beside a part that a rule admits,
a part that looks has the session's full rights. So the checks here also read the disk, and run in a thread.
"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from broker.state.session import State
from tools.common.shell_parts import Part, parts_of
from tools.sandbox.git import protection
from tools.shell import looking
from tools.skills.call_patterns import EXACTLY, CallPattern, locate

LONGEST_RULE = 500
MAX_MOVES = 8
WROTE_AFTER_ALL = (
    "\n\n[This seemed only to look, so it ran on a read-only disk. If it must write, put `command` before it, and "
    "the person is asked.]"
)


def is_harmless(command: str, workspace: Path) -> bool:
    """Says whether a command only looks, even with no sandbox around it."""
    return is_covered([], "", command, workspace)


def is_covered(patterns: Sequence[CallPattern], tool: str, command: str, workspace: Path) -> bool:
    """Says whether a pattern matches the whole command, or else each part is harmless or matched by one."""

    def is_matched(text: str) -> bool:
        return any(pattern.matches(tool, {"command": text}, workspace) for pattern in patterns)

    if is_matched(command):
        return True
    parts = parts_of(command)
    return parts is not None and all(is_matched(part.text) for part in _needing_a_rule(parts, workspace))


def rules_to_offer(tool: str, command: str, workspace: Path) -> list[str]:
    """Returns what a card may offer, best first: a rule for each part that needs one, and one for the exact text.

    Rules for the parts are left out where they would admit far more. In a rule, a `*` stands for more than in the
    shell. A program that reads a pipe, such as `sh`, may run any input. After a `cd`, a part means something else.
    """
    if len(command) > LONGEST_RULE:
        return []
    exact = str(CallPattern(tool, f"{EXACTLY} {command.strip(' ')}"))
    parts = parts_of(command) or []
    needing = _needing_a_rule(parts, workspace) or parts
    if not needing or any(part.patterns or part.reads_a_pipe or part.words[0] == "cd" for part in needing):
        return [exact]
    return [", ".join(dict.fromkeys(str(CallPattern(tool, shlex.join(part.words))) for part in needing)), exact]


def explain(state: State, command: str, output: str) -> str:
    """Returns a note for the model if a command that seemed only to look has tried to write."""
    is_hindered = state.mode in ("edits", "ask") and "Read-only file system" in output
    return WROTE_AFTER_ALL if is_hindered and looking.only_looks(command) else ""


def _needing_a_rule(parts: Sequence[Part], workspace: Path) -> list[Part]:
    folders = {workspace}  # A `cd` may have failed, or not have run.
    has_git = any(part.words[0] == "git" and looking.looks(part) for part in parts)
    is_git_safe = has_git and not protection.runs_programs_to_look(workspace)
    needing = []
    for part in parts:
        names = looking.folders_entered(part)
        entered = {locate(folder, name) for folder in folders for name in names}
        stays_inside = not names or (
            not part.patterns
            and len(entered) <= MAX_MOVES
            and not any(re.match(r"[-~]|(.*/)?\.\.(/|$)", name, re.DOTALL) for name in names)
            and all(folder.is_relative_to(workspace) for folder in entered)
        )
        if not (looking.looks(part) and stays_inside and (is_git_safe or part.words[0] != "git")):
            needing.append(part)
        elif part.words[0] == "cd":
            folders |= entered
    return needing
