"""Holds a sub-agent to the tools that its kind and its parent allow."""

from pathlib import Path

from broker.permissions.modes import narrower
from broker.protocol.events import AgentHooks, AgentProfile, Mode
from broker.state.session import State
from tools.agents.kinds import AgentKind
from tools.agents.tool import task
from tools.base.tool import Arguments
from tools.common.text import shorten
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.skills.call_patterns import RUN_COMMANDS, CallPattern

MAX_DEPTH = 2
"""A session's children may have children, and those may not."""
COMES_WITH = {"jobs": "bash"}
"""Tools that are of no use but with another, and that others' lists therefore leave out."""


def profile_for(parent: State, kind: AgentKind, *, has_worktree: bool) -> AgentProfile:
    """Returns the profile of a new child. All that limits its parent limits it too."""
    above = parent.profile or AgentProfile(kind="", ancestors=())
    hooks = AgentHooks(path=kind.path, is_personal=kind.source != "workspace", hooks=kind.hooks)
    return AgentProfile(
        kind=kind.name,
        prompt=kind.prompt,
        allowed=(*limits_of(parent), *([] if kind.tools is None else [kind.tools])),
        denied=(*above.denied, *kind.disallowed_tools),
        hooks=(*above.hooks, *([hooks] if kind.hooks else [])),
        is_read_only=kind.is_read_only,
        has_worktree=has_worktree,
        max_requests=kind.max_turns,
        ancestors=(parent.id, *above.ancestors),
    )


def limits_of(state: State) -> tuple[tuple[str, ...], ...]:
    """Returns the lists of patterns that a session's calls must match now: its profile's and its active skills'."""
    of_skills = (skill.scope for skill in state.active_skills if skill.scope is not None)
    return (*(state.profile.allowed if state.profile else ()), *of_skills)


def max_mode(parent: State, profile: AgentProfile) -> Mode:
    """Returns the most that a child may have. While its parent plans, it only reads."""
    return "read_only" if parent.is_read_only or profile.is_read_only else narrower(parent.mode, parent.max_mode)


def has_tool(profile: AgentProfile | None, tool: str) -> bool:
    """Says whether a profile allows any call of a tool."""
    if profile is None:
        return True
    if tool == task.name and len(profile.ancestors) >= MAX_DEPTH:
        return False
    names = (tool, "bash") if tool in RUN_COMMANDS else (tool,)
    is_denied = any(each.limit is None and any(map(each.names_tool, names)) for each in _parsed(profile.denied))
    is_listed = all(any(each.names_tool(tool) for each in _parsed(patterns)) for patterns in profile.allowed)
    return not is_denied and (is_listed or (tool in COMES_WITH and has_tool(profile, COMES_WITH[tool])))


def check_call(profile: AgentProfile, tool: str, arguments: Arguments, workspace: Path) -> None:
    """Raises ToolError unless a profile allows a call of a tool that it has. It reads the disk."""
    with path_errors(str(arguments.get("path", ""))):
        for pattern in _parsed(profile.denied):
            if pattern.may_match(tool, arguments, workspace):
                raise ToolError(f"Refused: the agent {profile.kind} may not use {pattern}.")
        for patterns in () if tool in COMES_WITH else profile.allowed:
            if not any(each.matches(tool, arguments, workspace) for each in _parsed(patterns)):
                raise ToolError(f"Refused: the agent {profile.kind} may use only: {shorten(', '.join(patterns), 2000)}")


def _parsed(patterns: tuple[str, ...]) -> list[CallPattern]:
    return [CallPattern.parse(each) for each in patterns]
