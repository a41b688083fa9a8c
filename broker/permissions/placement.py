"""Decides whether a session may give work to a sub-agent on another machine, or in another folder."""

import os
from dataclasses import dataclass

from broker.state.session import State
from tools.base.tool import Arguments
from tools.errors import ToolError

ISOLATED = "Refused: this session works on a webhook's payload, so its sub-agents stay on its machine, in its folder."


@dataclass(frozen=True)
class Place:
    machine: str
    workspace: str | None
    """None is the machine's default workspace, to which a relative path is relative too."""


def place_for(state: State, machine: str | None, workspace: str | None) -> Place | None:
    """Returns the place that a call names, or None if that is the session's own."""
    if machine and machine != state.machine:
        return Place(machine, workspace or None)
    folder = os.path.normpath(os.path.join(state.workspace, os.path.expanduser(workspace or ".")))
    return None if folder == state.workspace else Place(state.machine, folder)


def reason_to_ask(state: State, arguments: Arguments) -> str | None:
    """Returns why the person has to approve a call that places work, if they do. Raises ToolError if none may."""
    place = place_for(state, arguments.get("machine"), arguments.get("workspace"))
    if id := arguments.get("session"):
        start = known.start if (known := state.child(id)) else None
        place = Place(start.machine or state.machine, start.workspace) if start and start.is_elsewhere else None
    if place and state.isolation:
        raise ToolError(ISOLATED)
    if place is None or state.restrictions == ("full", "off"):
        return None
    folder = place.workspace or "its default workspace"
    return f"The sub-agent would work on {place.machine}, in {folder}. It has this session's mode and sandbox there."
