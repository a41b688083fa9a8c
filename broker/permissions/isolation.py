"""Keeps what is the person's from a session that works on a stranger's text, such as a webhook's run.

A sandbox does much of that. Without one, whatever may read outside the workspace or reach the network has to ask.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from broker.permissions.confinement import Confinement
from broker.secrets.named import NamedSecrets
from broker.state.folder import SessionFolder
from broker.state.session import State
from tools.base.tool import Arguments, Tool
from tools.base.traits import Traits
from tools.common.masking import Masker
from tools.common.shell_parts import Part, parts_of
from tools.errors import ToolError
from tools.sandbox import places
from tools.sandbox.git import protection
from tools.shell import looking
from tools.skills.call_patterns import CallPattern, locate
from tools.skills.library import BUILT_IN

REFUSED = "Refused: this session works on a webhook's payload, and the person has not allowed it {}."
OFF_LIMITS = "Refused: this session works on a webhook's payload, so Moorage's home and the person's keys are closed."
MAY_BE_STEERED = "This session works on a webhook's payload, which may be behind this."
NAMES = {"memory": "the memory", "browser": "the browser with its sign-ins", "schedules": "schedules"}

OPTIONS = {
    "cat": r"-[nsA]+",
    "head": r"-[nc]?\d*",
    "tail": r"-[nc]?\d*",
    "wc": r"-[lwc]+",
    "ls": r"-[1laAhtrSF]+",
    "pwd": r"-[LP]",
    "git": r"--|-[nU]?\d+|-[npsw]|--(stat|numstat|name-only|name-status|oneline|short|cached|staged|no-pager)",
}
"""The programs that read nothing but what their arguments name, with the options that keep it so."""
GIT_ACTIONS = ("status", "log", "diff", "show")


def has_tool(state: State, tool: Tool) -> bool:
    if state.isolation is None:
        return True
    return not state.lacks("extensions") if tool.is_extension else not state.lacks(tool.traits_of({}).uses)


def check_call(state: State, traits: Traits) -> None:
    """Raises ToolError if a call needs what the session lacks."""
    if traits.uses and state.lacks(traits.uses):
        raise ToolError(REFUSED.format(NAMES[traits.uses]))
    if traits.secrets:
        require_secrets(state)


def require_secrets(state: State) -> None:
    if state.lacks("secrets"):
        raise ToolError(REFUSED.format("secrets"))


@dataclass(frozen=True)
class WithheldSecrets:
    """Stands in for the secrets in a session that lacks them. They are still masked, but none is sent."""

    _secrets: NamedSecrets

    @property
    def masker(self) -> Masker:
        return self._secrets.masker

    def for_address(self, name: str, address: str) -> str:
        raise ToolError(REFUSED.format("secrets"))

    def bound_to(self, address: str) -> list[str]:
        return self._secrets.bound_to(address)


class Reach:
    """What an isolated session without a sandbox may read. It reads the disk, so use it in a thread."""

    def __init__(self, state: State, confinement: Confinement) -> None:
        self._workspace = Path(state.workspace)
        skills, folder = confinement.skills, SessionFolder(confinement.home, state.id)
        own = [folder.artifacts, folder.path / "processes", skills.user_dir, *skills.shared_dirs, BUILT_IN]
        closed = [confinement.home, confinement.pi_dir, *confinement.permissions.options.private, Path("/proc")]
        closed += [*confinement.home.parent.glob(f"{confinement.home.name}.before-restore-*"), *places.secrets()]
        self._open = [self._workspace, *(Path(os.path.realpath(each)) for each in own)]
        self._closed = [Path(os.path.realpath(each)) for each in closed]

    def is_closed(self, location: Path) -> bool:
        """Says whether the nearest listed folder around a real path is one that not even an approval opens."""
        return _depth(self._closed, location) >= max(_depth(self._open, location), 1)

    def is_inside(self, path: str) -> bool:
        location = locate(self._workspace, path)
        return bool(_depth(self._open, location)) and not self.is_closed(location)

    def holds(self, part: Part) -> bool:
        """Says whether a part of a command only looks, and only at the workspace."""
        program, *arguments = part.words
        if program not in OPTIONS or part.patterns or not looking.looks(part):
            return False
        operands = [word for word in arguments if not word.startswith("-")]
        options = (word for word in arguments if word.startswith("-"))
        if not (all(re.fullmatch(OPTIONS[program], word) for word in options) and all(map(self.is_inside, operands))):
            return False
        if "--" in arguments and any(word.startswith("-") for word in arguments[arguments.index("--") + 1 :]):
            return False  # It is a path, which may be a link.
        return program != "git" or (
            bool(operands and operands[0] in GIT_ACTIONS)
            and (self._workspace / ".git").exists()  # Otherwise git shows a repository around the workspace.
            and not protection.runs_programs_to_look(self._workspace)
        )


def must_ask(
    state: State, confinement: Confinement, tool: Tool, arguments: Arguments, rules: Sequence[CallPattern]
) -> bool:
    """Says whether a call asks that would not in another session of this mode. It reads the disk."""
    traits, workspace = tool.traits_of(arguments), Path(state.workspace)

    def is_matched(given: Arguments) -> bool:
        return any(rule.matches(tool.name, given, workspace) for rule in rules)

    if state.mode == "full" or traits.only_takes_steps or is_matched(arguments):
        return False
    if traits.uses_network or state.sandbox != "off":
        return traits.uses_network
    reach = Reach(state, confinement)
    if traits.runs_command:
        parts = parts_of(arguments["command"])
        return parts is None or not all(reach.holds(part) or is_matched({"command": part.text}) for part in parts)
    if traits.reads_path and reach.is_closed(locate(workspace, arguments["path"])):
        raise ToolError(OFF_LIMITS)
    return traits.reads_path and not reach.is_inside(arguments["path"])


def _depth(folders: Sequence[Path], location: Path) -> int:
    """Returns the depth of the deepest folder that holds a path, or 0. A disk may ignore letter case."""
    path = os.path.join(location, "").casefold()
    return max((len(it.parts) for it in folders if path.startswith(os.path.join(it, "").casefold())), default=0)
