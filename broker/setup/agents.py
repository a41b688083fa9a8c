"""Gives a session its kinds of agent: the list for `task`, and a sub-agent's own instructions."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.profiles import has_tool
from broker.protocol.setup import PromptText, SetupItem
from broker.state.session import State
from broker.store.machines import Machine
from tools.agents.kinds import AgentKind
from tools.agents.library import AgentLibrary
from tools.agents.tool import task
from tools.common.text import one_line
from tools.errors import ToolError

GENERAL_NAMES = ("general", "general-purpose")
LIST_CHARACTERS = 4000
DESCRIPTION_CHARACTERS = 250
MAX_MACHINES = 50
AS_A_CHILD = (
    "You are a sub-agent: another agent gave you this job, and gets only your last answer. Put all that it needs "
    "there, with paths. Wait for your commands before you answer."
)
IN_A_WORKTREE = "Commit your work before you answer."


@dataclass(frozen=True)
class AgentKinds:
    library: AgentLibrary
    confinement: Confinement

    async def find(self, state: State, name: str | None) -> AgentKind:
        """Returns the kind of that name, or else the general one for None. Raises ToolError."""
        kinds = await self._of(state) if name else []
        wanted = "-".join((name or GENERAL_NAMES[0]).split()).casefold()
        kind = next((kind for kind in kinds if kind.name.casefold() == wanted), None)
        if kind is None and wanted in GENERAL_NAMES:
            return AgentKind(GENERAL_NAMES[0], "builtin", "")
        if kind is None:
            names = one_line(", ".join(kind.name for kind in kinds if not kind.error), LIST_CHARACTERS)
            raise ToolError(f"There is no agent named {wanted[:80]!r}. Leave `agent` out, or use one of: {names}")
        if kind.error:
            raise ToolError(f"The agent {kind.name} cannot be used. {kind.path}: {kind.error}")
        return kind

    async def for_prompt(self, state: State) -> list[PromptText]:
        texts = []
        if has_tool(state.profile, task.name):
            kinds = [it for it in await self._of(state) if not it.error]
            texts.append(PromptText("List of agents", _listing(kinds), any(it.source == "workspace" for it in kinds)))
        if state.parent and (profile := state.profile):
            worktree = IN_A_WORKTREE if profile.has_worktree else ""
            text = "\n\n".join(filter(None, [AS_A_CHILD, worktree, profile.prompt]))
            texts.append(PromptText(f"The agent {profile.kind}", text))
        return texts

    async def for_list(self, state: State) -> list[SetupItem]:
        return [
            SetupItem(
                kind="agent", name=it.name, source=it.path, is_used=not it.error, note=it.error or " ".join(it.notes)
            )
            for it in await self._of(state)
        ]

    async def _of(self, state: State) -> list[AgentKind]:
        # A worktree lacks the project's untracked files.
        workspaces = [Path(state.workspace), Path(state.project_folder)]
        return await asyncio.to_thread(self.library.kinds, workspaces, PathPolicy(state, self.confinement).readable)


async def machines_for_prompt(machines: Iterable[Machine], state: State) -> list[PromptText]:
    """Lists the other machines. It leaves out which are away, so that the prompt's cache outlasts that."""
    others = [f"- {it.name}: {it.workspace}" for it in machines if it.name != state.machine]
    if state.isolation or not (others and has_tool(state.profile, task.name)):
        return []
    lines = [f"You are on {state.machine}. Other machines for task, each with its default workspace:", *others]
    return [PromptText("List of machines", "\n".join(lines[: MAX_MACHINES + 1]))]


def _listing(kinds: list[AgentKind]) -> str:
    """Lists the kinds. The more there are, the shorter each description is, so that none is left out."""
    room = min(DESCRIPTION_CHARACTERS, LIST_CHARACTERS // max(len(kinds), 1))
    lines = (f"- {it.name}: {one_line(it.description, room)}".removesuffix(": ") for it in kinds)
    return "\n".join(["Agents for task:", *lines])
