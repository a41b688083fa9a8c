"""Carries out the agent's `schedule` calls. What it schedules has no more rights than its session."""

import asyncio
import hashlib
import os
from pathlib import Path
from typing import Any

from broker.agent.call_context import Confirm
from broker.errors import as_tool_error
from broker.permissions import policy, profiles
from broker.permissions.confinement import Confinement
from broker.permissions.modes import narrower, narrower_sandbox
from broker.state.session import State
from broker.triggers.runs import RunLimits
from broker.triggers.schedules import timing
from broker.triggers.schedules.editor import ScheduleEditor, parsed, require_future
from broker.triggers.schedules.records import Schedule, ScheduleWork
from broker.triggers.schedules.registry import ScheduleRegistry
from broker.triggers.schedules.timing import Timing
from tools.base.result import Result
from tools.base.tool import Arguments
from tools.common.text import one_line
from tools.errors import ToolError
from tools.shell.bash import bash

MAX_LISTED = 50
PLAN_NOTE = "Its runs will use your ChatGPT plan in the background, while you are away."


class ScheduleCalls:
    def __init__(self, registry: ScheduleRegistry, editor: ScheduleEditor, confinement: Confinement) -> None:
        self._registry = registry
        self._editor = editor
        self._confinement = confinement

    async def carry_out(self, state: State, call: str, arguments: Arguments, confirm: Confirm) -> Result:
        """Runs a call, again from its start after an answer or a restart. Raises ToolError."""
        fields = dict(arguments)
        with as_tool_error():
            match fields.pop("action"):
                case "add":
                    return await self._add(state, call, fields, confirm)
                case "remove":
                    return await self._remove(state, fields.get("id"), confirm)
            listed = [_line(each) for each in self._visible(state)[:MAX_LISTED]]
            return Result("\n".join(listed) or "This project has no schedules.")

    async def _add(self, state: State, call: str, fields: dict[str, Any], confirm: Confirm) -> Result:
        # The calls of one cell share an id.
        id = hashlib.sha256(f"{state.id} {call} {sorted(fields.items())}".encode()).hexdigest()[:12]
        if id not in self._registry.schedules:
            limits = _limits_of(state)
            new = parsed(await asyncio.to_thread(_within, state, limits, fields))
            work, when = await self._editor.checked(new)
            if work.command:
                await self._require_shell(state, work.command)
            if not any(question.startswith(call) for question in state.running_turn.answers):
                require_future(when)  # A time that passes while the card waits is due at once.
            delay = new.at if new.at and timing.delay_in(new.at) is not None else None
            notes = [when.next_in_words, PLAN_NOTE if await self._editor.uses_plan(work) else ""]
            await confirm(_card(work, when, delay), list(filter(None, notes)))
            await self._editor.store(id, work, when, state.id, limits)
        return Result(f"Scheduled. {_line(self._registry.get(id))}", details={"schedule": id})

    async def _remove(self, state: State, id: object, confirm: Confirm) -> Result:
        schedule = next((each for each in self._visible(state) if each.id == id), None)
        if schedule is None:
            raise ToolError("This project has no schedule with that `id`. `list` shows them.")
        is_own = schedule.made_by == state.id or (schedule.made_by and schedule.trigger == state.trigger)
        if not is_own:
            await confirm(f"Delete a schedule\n{schedule.work.title}\n{schedule.timing.words}", [])
        await self._editor.remove(schedule.id)
        return Result(f"Removed {schedule.id}.")

    def _visible(self, state: State) -> list[Schedule]:
        places = (state.workspace, state.project_folder)
        return [
            each
            for each in self._registry.schedules.values()
            if state.id in (each.made_by, each.work.session)
            or (each.work.workspace in places and self._registry.places.is_own(each.work.machine))
        ]

    async def _require_shell(self, state: State, command: str) -> None:
        """Raises ToolError if the session could not run the command itself. The card stands for its approval."""
        if not profiles.has_tool(state.profile, bash.name):
            raise ToolError("Refused: this session may not run commands, so its schedules may not either.")
        arguments = bash.validate({"command": command})
        await policy.needs_approval(state, self._confinement, bash, arguments)
        await policy.reason_to_ask(state, self._confinement, bash, arguments)


def _limits_of(state: State) -> RunLimits:
    return RunLimits(
        mode="read_only" if state.is_read_only else state.mode,
        sandbox=state.sandbox,
        allowed=profiles.limits_of(state),
        denied=state.profile.denied if state.profile else (),
    )


def _within(state: State, limits: RunLimits, fields: dict[str, Any]) -> dict[str, Any]:
    """Fills in the session's own settings, and refuses more than those. It reads the disk."""
    given = {name: value for name, value in fields.items() if name not in ("here", "id")}
    if given.get("session", state.id) != state.id:
        raise ToolError("Refused: a schedule can write only to this session. Give `here` for that.")
    if fields.get("here") is True or "session" in given:
        if any(skill.scope is not None for skill in state.active_skills):
            raise ToolError("Refused: a later message here would escape the active skill's limits. Leave `here` out.")
        return given | {"session": state.id}
    is_confined = limits != RunLimits()
    own = state.workspace if is_confined else state.project_folder
    new = parsed({"model": state.model} | given)
    mode, sandbox = new.mode or limits.mode, new.sandbox or limits.sandbox
    if (narrower(mode, limits.mode), narrower_sandbox(sandbox, limits.sandbox)) != (mode, sandbox):
        raise ToolError(f"Refused: this session has the mode {limits.mode} and the sandbox {limits.sandbox}, no more.")
    if new.machine and new.machine != state.machine:
        if is_confined:
            raise ToolError("Refused: this session can schedule work only on its own machine.")
        return dict(new) | {"mode": mode, "sandbox": sandbox}
    workspace = os.path.realpath(Path(own, os.path.expanduser(new.workspace or ".")))
    if is_confined and workspace != own:  # A folder inside could later be swapped for a link.
        raise ToolError("Refused: this session can schedule work only in its own workspace.")
    if new.worktree and limits.mode == "read_only":
        raise ToolError("Refused: nothing may change in this mode, so no worktree is made. Leave `worktree` out.")
    return dict(new) | {"workspace": workspace, "mode": mode, "sandbox": sandbox}


def _card(work: ScheduleWork, when: Timing, delay: str | None) -> str:
    """Writes all that the person agrees to. It stays the same while they think about it."""
    place = f"{'a new worktree of ' * work.worktree}{work.workspace}{f' on {work.machine}' if work.machine else ''}"
    lines = [
        f"Add a schedule{f': {work.title}' if work.name else ''}",
        f"When: {f'Once, {delay.strip()[1:].strip()} after you allow it' if delay else when.words}",
        "Where: In this session" if work.session else f"Where: A new session in {place}",
        not work.session and f"With: {work.model}, mode {work.mode}, sandbox {work.sandbox}",
        f"Budget: ${work.budget.dollars:g} or {work.budget.requests:,} requests for each run",
        work.archive_if_quiet and "A run with nothing to say is put away.",
        work.command and f"Runs first, without asking: {work.command}",
        f"\n{work.prompt}",
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _line(schedule: Schedule) -> str:
    due, when = schedule.due_at, schedule.timing
    status = f"Next: {when.show(due)}" if due else "Paused" if schedule.paused else "Over"
    return f"{schedule.id}: {when.words}. {status}. {one_line(schedule.work.name or schedule.work.prompt, 200)}"
