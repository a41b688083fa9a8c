"""Shows a schedule's command to the `PreToolUse` hooks, as a `bash` call with nobody there. Each hook runs once."""

import asyncio
import hashlib
from pathlib import Path

from broker.agent.hook_verdicts import Occasion, conclude
from broker.errors import RequestError
from broker.hooks.calls import HookedCall
from broker.hooks.definitions import BEFORE_CALL, Hook
from broker.hooks.library import HookLibrary
from broker.hooks.outcomes import HookOutcome
from broker.hooks.processes import PREFIX, HookProcesses, common_input
from broker.permissions.paths import PathPolicy
from broker.state.folder import SessionFolder
from broker.state.session import State
from tools.common.text import one_line
from tools.shell.bash import bash


async def guarded(library: HookLibrary, state: State, command: str) -> str:
    """Returns the command as the hooks leave it. Raises RequestError if they refuse it or would ask the person."""
    processes = HookProcesses(SessionFolder(library.confinement.home, state.id), library.confinement)
    occasion, hooks = await asyncio.to_thread(_hooks_for, library, state, command)
    if not hooks:
        return command

    async def run(hook: Hook) -> tuple[str, HookOutcome]:
        assert occasion.call
        id = PREFIX + hashlib.sha256(hook.id.encode()).hexdigest()[:12]
        given = common_input(state, processes.transcript, BEFORE_CALL) | occasion.call.fields()
        await processes.folder.process(id).prepare()
        failure = await processes.start(id, hook, state, given | {"tool_name": hook.first_match(occasion.names)})
        return hook.label, failure or await processes.outcome(id, BEFORE_CALL, hook.command, state.workspace)

    ended, _ = conclude(occasion, await asyncio.gather(*map(run, hooks)), state)
    if reason := ended.refusal or ended.halt or ended.doubt:
        raise RequestError("bad_schedule", f"A hook kept its command from running. {one_line(reason, 300)}")
    return str(ended.arguments["command"]) if ended.arguments else command


def _hooks_for(library: HookLibrary, state: State, command: str) -> tuple[Occasion, list[Hook]]:
    paths = PathPolicy(state, library.confinement)
    call = HookedCall.of(state.id, bash, {"command": command}, Path(state.workspace))
    occasion, hooks = Occasion("check", BEFORE_CALL, call=call), dict[str, Hook]()
    for file in library.read(paths):
        if matching := [hook for hook in file.usable if occasion.fires(hook) and not hook.background]:
            hooks = {hook.id: hook for hook in library.trusted(file, matching, paths)} | hooks
    return occasion, list(hooks.values())
