"""Runs the command that decides whether a run has anything to do. A restart finds it again, so it runs once."""

import asyncio
from dataclasses import replace
from pathlib import Path

from broker.errors import RequestError
from broker.hooks.library import HookLibrary
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.triggers.schedules.guards import guarded
from tools.common import durable
from tools.common.text import one_line
from tools.errors import ToolError

TIMEOUT_SECONDS = 120
OUTPUT_BYTES = 16_000
NOTHING_TO_DO = 1


class Check:
    def __init__(self, hooks: HookLibrary, run: str) -> None:
        self._hooks = hooks
        self._folder = SessionFolder(hooks.confinement.home, f"check{run}")
        self._process = self._folder.process("check")

    async def output(self, command: str, rights: State, *, may_use_secrets: bool) -> str | None:
        """Returns what the command printed, or None if it found nothing to do. Raises RequestError if it failed."""
        state, confinement = replace(rights, id=self._folder.session), self._hooks.confinement
        command = await guarded(self._hooks, state, command)
        await self._sync()
        try:
            await self._process.start(
                confinement.named_secrets.masker.unmask(command) if may_use_secrets else command,
                cwd=Path(state.workspace),
                env=confinement.environment(state),
                timeout=TIMEOUT_SECONDS,
                wrapper=await confinement.wrapper(state),
                masker=confinement.named_secrets.masker,
            )
        except ToolError as error:
            raise RequestError("bad_schedule", str(error)) from None
        end = await self._process.wait(lambda _: None)
        await self._sync()
        output = (await self._process.output(OUTPUT_BYTES)).strip()
        if (end.reason, end.code) == ("exited", NOTHING_TO_DO):
            return None
        if end.failed:
            raise RequestError("bad_schedule", f"Its command failed ({end.outcome}). {one_line(output[-300:], 300)}")
        return output

    async def remove(self) -> None:
        await self._folder.stop_processes()
        await self._folder.remove()

    async def _sync(self) -> None:
        """Makes what has ended so far outlive a power cut. No log holds its outcome, and the run is about to go on."""
        await asyncio.to_thread(durable.sync_tree, self._process.folder.parent)
