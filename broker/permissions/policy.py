"""Decides whether a tool call may run, needs the person's approval, or is refused."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from broker.permissions import commands, edits, isolation, placement, wording
from broker.permissions.confinement import Confinement
from broker.permissions.profiles import check_call
from broker.permissions.rules import NEEDS_A_TOKEN
from broker.state.session import State
from tools.base.tool import Arguments, Tool
from tools.base.traits import Traits
from tools.errors import ToolError
from tools.files.disk import path_errors
from tools.shell import looking
from tools.skills.active import check_scope
from tools.skills.call_patterns import CallPattern

MAY_BE_FROM_A_FILE = "These are not your words, and the agent has read files or output, which may be behind them."
READ_ONLY = "Refused: this session is read-only. Only the person can change that."
PLANNING = "Refused: in the mode plan nothing changes until the person approves a plan. Propose one with `plan`."
OFFLINE = "Refused: this session's sandbox is offline. Only the person can change that."


async def needs_approval(state: State, confinement: Confinement, tool: Tool, arguments: Arguments) -> bool:
    """Returns whether the person has to approve a call first. Raises ToolError if it may not run at all."""
    traits, permissions = tool.traits_of(arguments), confinement.permissions
    writes = traits.access == "write" and not traits.only_takes_steps
    if state.sandbox == "workspace" and permissions.options.is_anonymous:
        raise ToolError(f"Refused. {NEEDS_A_TOKEN}")  # The session was made when the server had a token.
    if state.sandbox == "offline" and traits.uses_network:
        raise ToolError(OFFLINE)
    isolation.check_call(state, traits)
    if writes and state.is_read_only:
        if not traits.is_sandboxed:
            raise ToolError(why_read_only(state))
        if (problem := await permissions.sandbox_problem()) and not await _is_harmless(state, traits, arguments):
            exception = ", but for plain commands that only look" if traits.runs_command else ""
            raise ToolError(
                f"Refused: in a read-only session, {tool.name} runs only in the sandbox{exception}. {problem}"
            )
    if state.profile and not traits.ignores_scope:
        await asyncio.to_thread(check_call, state.profile, tool.name, arguments, Path(state.workspace))
    if not traits.ignores_scope and any(skill.scope is not None for skill in state.active_skills):
        await asyncio.to_thread(check_scope, state.active_skills, tool.name, arguments, Path(state.workspace))
    if distrust(state, traits):
        return True
    if state.isolation:
        rules = [CallPattern.parse(rule.pattern) for rule in permissions.rules_for(state)]
        with path_errors(str(arguments.get("path", ""))):
            if await asyncio.to_thread(isolation.must_ask, state, confinement, tool, arguments, rules):
                return True
    is_unprompted = may_come_from_a_file(state, traits)
    if not ((writes and state.mode in ("ask", "edits")) or leaves_the_sandbox(state, traits) or is_unprompted):
        return False
    if not leaves_the_sandbox(state, traits) and await _runs_unasked(state, confinement, traits, arguments):
        return False
    patterns = [CallPattern.parse(rule.pattern) for rule in permissions.rules_for(state)]
    if state.turn and not (leaves_the_sandbox(state, traits) or is_unprompted):  # A repository's skill can approve.
        patterns += map(CallPattern.parse, state.turn.approved)
    with path_errors(str(arguments.get("path", ""))):
        return not await asyncio.to_thread(is_admitted, patterns, tool, arguments, Path(state.workspace))


async def reason_to_ask(state: State, confinement: Confinement, tool: Tool, arguments: Arguments) -> str | None:
    """Returns why the settings or its place have a call asked about whatever the rules say. Raises ToolError."""
    of_settings = await asyncio.to_thread(lambda: confinement.prohibitions(state).check_call(tool, arguments))
    of_place = placement.reason_to_ask(state, arguments) if tool.traits_of(arguments).places_work else None
    return "\n".join(filter(None, [of_settings, of_place])) or None


async def why_no_plain_edit(state: State, confinement: Confinement, traits: Traits, arguments: Arguments) -> str | None:
    """Returns why the mode `edits` asks about a change to a file, if it does."""
    if state.mode != "edits" or traits.changes_files != "declared":
        return None
    path = arguments["path"]
    with path_errors(path):
        return await asyncio.to_thread(edits.reason_to_ask, path, Path(state.workspace), confinement.settings_home)


def is_admitted(patterns: Sequence[CallPattern], tool: Tool, arguments: Arguments, workspace: Path) -> bool:
    """Says whether rules with these patterns allow a call. It reads the disk, so call it in a thread."""
    traits = tool.traits_of(arguments)
    if traits.runs_command and not traits.secrets:  # With a secret, no part of a command only looks.
        return commands.is_covered(patterns, tool.name, arguments["command"], workspace)
    return any(pattern.matches(tool.name, arguments, workspace) for pattern in patterns)


async def _runs_unasked(state: State, confinement: Confinement, traits: Traits, arguments: Arguments) -> bool:
    """Says whether a write needs no rule in a mode that asks: a command that only looks, or in `edits` a plain edit."""
    if traits.runs_command:
        has_sandbox = not await confinement.permissions.sandbox_problem()
        return has_sandbox and not traits.secrets and await asyncio.to_thread(looking.only_looks, arguments["command"])
    if state.mode == "edits" and traits.changes_files == "declared":
        return not await why_no_plain_edit(state, confinement, traits, arguments)
    return False


async def _is_harmless(state: State, traits: Traits, arguments: Arguments) -> bool:
    workspace = Path(state.workspace)
    is_plain = traits.runs_command and not traits.secrets
    return is_plain and await asyncio.to_thread(commands.is_harmless, arguments["command"], workspace)


def distrust(state: State, traits: Traits) -> str | None:
    """Returns why a call needs an approval that no rule can give, if it does."""
    if not traits.instructs_others:
        return None
    if state.isolation:
        return isolation.MAY_BE_STEERED
    if state.has_read_outside_text:
        return "The agent has read text from outside in this turn, which may be behind this."
    if state.parent:
        return "A sub-agent asks this. Its task was written by a model, not by you."
    if state.sandbox != "off":
        return "This session is sandboxed, but sessions that are not would follow this."
    return MAY_BE_FROM_A_FILE if may_come_from_a_file(state, traits) and not traits.instructs_only_its_project else None


def may_come_from_a_file(state: State, traits: Traits) -> bool:
    """Says whether a call instructs later sessions in words that a file or an output may have given the model."""
    is_exposed = traits.instructs_others and state.has_read_workspace_text
    return is_exposed and not wording.is_within(traits.instruction, state.own_words)


def why_read_only(state: State) -> str:
    return PLANNING if state.mode == "plan" else READ_ONLY


def leaves_the_sandbox(state: State, traits: Traits) -> bool:
    return state.sandbox != "off" and traits.leaves_sandbox
