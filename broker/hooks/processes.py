"""Runs hooks' commands. Each belongs to its session as a shell command does, so a restart finds it again."""

import asyncio
import json
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from broker.hooks import outcomes
from broker.hooks.definitions import Hook
from broker.hooks.outcomes import HookOutcome
from broker.permissions.confinement import Confinement
from broker.state.folder import SessionFolder, new_id
from broker.state.session import State
from tools.common.text import MB, human_size, valid
from tools.errors import ToolError
from tools.shell.output import plain
from tools.shell.process import Process

PREFIX = "hook"
ID_LENGTH = 16
MAX_OUTPUT_BYTES = 4 * MB
PERMISSION_MODES = {"full": "bypassPermissions", "edits": "acceptEdits", "ask": "default"}
# A file, not a pipe: a hook need not read its input.
REDIRECT = ("/bin/sh", "-c", 'exec <"$1/input"; rm -f "$1/input"; shift; exec "$@"', "hook")


@dataclass(frozen=True)
class HookProcesses:
    folder: SessionFolder
    confinement: Confinement

    @property
    def transcript(self) -> Path:
        """Returns a place that a sandbox shows but cannot change, and that a purge reaches."""
        return self.folder.artifacts / "hook-transcript.jsonl"

    async def prepare(self) -> str:
        """Returns the id for a new run, which the log has to hold before it starts."""
        id = PREFIX + new_id(ID_LENGTH - len(PREFIX))
        await self.folder.process(id).prepare()
        return id

    async def start(self, id: str, hook: Hook, state: State, given: dict[str, Any]) -> HookOutcome | None:
        """Starts a run, unless it was started before. Returns an outcome only if it cannot."""
        process = self.folder.process(id)
        if not await process.is_due():
            return None
        if hook.obstacle:
            return HookOutcome.undecided(hook.obstacle)
        if hook.is_personal:  # The mode binds the agent alone. The sandbox stays: a hook may run the agent's code.
            state = replace(state, mode="full", sandbox="off" if hook.leaves_sandbox else state.sandbox)
        try:
            await asyncio.to_thread(lambda: (process.folder / "input").write_text(valid(_as_json(given)), "utf-8"))
            wrapper = await self.confinement.wrapper(state)
            await process.run(
                [*REDIRECT, str(process.folder), *wrapper, "bash", "--norc", "-c", hook.command],
                cwd=Path(state.workspace),
                env=self.confinement.environment(state) | {"CLAUDE_PROJECT_DIR": hook.project or state.workspace},
                timeout=hook.timeout,
                masker=self.confinement.named_secrets.masker,
                error_limit=MAX_OUTPUT_BYTES + 1,  # The byte more shows that there was too much.
            )
        except (OSError, ToolError) as error:
            return HookOutcome.undecided(f"it could not start. {error}")
        return None

    async def outcome(self, id: str, event: str, command: str, workspace: str) -> HookOutcome:
        """Waits for a run's end. Cancelling this leaves it running."""
        process = self.folder.process(id)
        ended = await process.wait(lambda _: None)

        def read() -> HookOutcome:
            stdout, stderr = (_read(process.folder / name) for name in ("output", "errors"))
            if stdout is None or stderr is None:
                return HookOutcome.undecided(f"it printed more than {human_size(MAX_OUTPUT_BYTES)}.")
            return outcomes.interpret(event, command, Path(workspace), ended, stdout, stderr)

        return await asyncio.to_thread(read)

    async def has_ended(self, id: str) -> bool:
        process = self.folder.process(id)
        return await asyncio.to_thread((process.folder / "status").exists) or not await process.is_alive()

    async def stop(self, id: str) -> None:
        await self.folder.process(id).stop()

    async def remove(self, id: str) -> None:
        """Removes what a run was given and printed. The rest stays for as long as it is needed to stop a leftover."""
        process = self.folder.process(id)
        await asyncio.to_thread(_remove, process, is_alive=await process.is_alive())

    async def remove_all(self, keep: Collection[str]) -> None:
        for process in await self.folder.processes():
            if (id := process.folder.name).startswith(PREFIX) and len(id) == ID_LENGTH and id not in keep:
                await self.remove(id)
        if not keep:
            with suppress(OSError):
                await asyncio.to_thread(os.unlink, self.transcript)


def common_input(state: State, transcript: Path, event: str) -> dict[str, Any]:
    """Returns the fields that every hook gets."""
    return {
        "session_id": state.parent or state.id,
        "transcript_path": str(transcript),
        "cwd": state.workspace,
        "permission_mode": PERMISSION_MODES.get(state.mode, "plan"),
        "hook_event_name": event,
    }


def _as_json(given: dict[str, Any]) -> str:
    """Writes one line with no spaces, as scripts that use `read` or `grep` in place of a parser expect."""
    return json.dumps(given, ensure_ascii=False, separators=(",", ":")) + "\n"


def _read(path: Path) -> str | None:
    """Returns a file's text, or None if there is too much."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_OUTPUT_BYTES + 1)
    except FileNotFoundError:
        return ""
    return plain(valid(data.decode("utf-8-sig", "replace"))).strip() if len(data) <= MAX_OUTPUT_BYTES else None


def _remove(process: Process, *, is_alive: bool) -> None:
    if not is_alive:
        shutil.rmtree(process.folder, ignore_errors=True)
    for name in ("input", "errors"):
        (process.folder / name).unlink(missing_ok=True)
