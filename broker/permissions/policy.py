"""Decides whether a tool call may run, needs the person's approval, or is refused."""

import asyncio
from pathlib import Path

from broker.permissions.rules import NEEDS_A_TOKEN, Permissions
from broker.state.session import State
from tools.base.tool import Arguments, Tool
from tools.base.traits import Traits
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.skills.active import check_scope

READ_ONLY = "Refused: this session is read-only. Only the person can change that."
PLANNING = "Refused: in the mode plan nothing changes until the person approves a plan. Propose one with `plan`."
OFFLINE = "Refused: this session's sandbox is offline. Only the person can change that."


async def needs_approval(state: State, permissions: Permissions, tool: Tool, arguments: Arguments) -> bool:
    """Returns whether the person has to approve a call first. Raises ToolError if it may not run at all."""
    traits = tool.traits_of(arguments)
    writes = traits.access == "write" and not traits.only_takes_steps
    if state.sandbox == "workspace" and permissions.options.is_anonymous:
        raise ToolError(f"Refused. {NEEDS_A_TOKEN}")  # The session was made when the server had a token.
    if state.sandbox == "offline" and traits.uses_network:
        raise ToolError(OFFLINE)
    if writes and state.is_read_only:
        if not traits.is_sandboxed:
            raise ToolError(why_read_only(state))
        if problem := await permissions.sandbox_problem():
            raise ToolError(f"Refused: in a read-only session, {tool.name} runs only in the sandbox. {problem}")
    if not traits.ignores_scope and any(skill.scope is not None for skill in state.active_skills):
        await asyncio.to_thread(check_scope, state.active_skills, tool.name, arguments, Path(state.workspace))
    if distrust(state, traits):
        return True
    if not ((writes and state.mode in ("ask", "edits")) or leaves_the_sandbox(state, traits)):
        return False
    rules = permissions.rules_for(state)
    with path_errors(str(arguments.get("path", ""))):
        return not await asyncio.to_thread(
            lambda: any(rule.admits(tool.name, arguments, state.workspace) for rule in rules)
        )


def distrust(state: State, traits: Traits) -> str | None:
    """Returns why a call needs an approval that no rule can give, if it does."""
    if not traits.instructs_others:
        return None
    if state.has_read_outside_text:
        return "The agent has read text from outside in this turn, which may be behind this."
    if state.parent:
        return "A sub-agent asks this. Its task was written by a model, not by you."
    return "This session is sandboxed, but sessions that are not would follow this." if state.sandbox != "off" else None


def why_read_only(state: State) -> str:
    return PLANNING if state.mode == "plan" else READ_ONLY


def leaves_the_sandbox(state: State, traits: Traits) -> bool:
    return state.sandbox != "off" and traits.leaves_sandbox
