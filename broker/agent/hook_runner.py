"""Runs the hooks that match one occasion, each at most once, and logs what they decide."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from broker.agent.checkpointing import NOTICEABLE_SECONDS, Checkpointing
from broker.agent.history import History
from broker.agent.hook_verdicts import Occasion, agent_type, conclude, reports
from broker.agent.trust_gate import TrustGate
from broker.hooks import transcript
from broker.hooks.definitions import Hook
from broker.hooks.library import HookFile, HookLibrary
from broker.hooks.outcomes import HookOutcome
from broker.hooks.processes import HookProcesses, common_input
from broker.log.journal import Journal
from broker.permissions.paths import PathPolicy
from broker.protocol import events as e

MAX_IN_BACKGROUND = 32
CROWDED = f"it was not started, since {MAX_IN_BACKGROUND} hooks are running in the background already."


@dataclass
class HookRunner:
    journal: Journal
    history: History
    library: HookLibrary
    trust: TrustGate
    processes: HookProcesses
    checkpointing: Checkpointing
    files: list[HookFile] = field(default_factory=list)
    _is_loaded: bool = False

    async def load(self, *, anew: bool = False) -> list[HookFile]:
        """Returns the files with hooks. They are read once for a message, so a step with no hooks pays nothing."""
        if anew or not self._is_loaded:
            self.files = await asyncio.to_thread(self.library.read, self._paths())
            self._is_loaded = True
        return self.files

    async def has(self, *events: str) -> bool:
        return any(hook.event in events for file in await self.load() for hook in file.usable)

    async def matches(self, occasion: Occasion) -> list[tuple[HookFile, list[Hook]]]:
        def select() -> list[tuple[HookFile, list[Hook]]]:
            return [(file, hooks) for file in self.files if (hooks := list(filter(occasion.fires, file.usable)))]

        return await asyncio.to_thread(select) if await self.has(occasion.event) else []

    async def fire(self, occasion: Occasion) -> e.HooksEnded | None:
        """Returns what the occasion's hooks decided, or None if it has none. Called again, it finds the first runs."""
        known = self.journal.state.hooks.occasions.get(occasion.key)
        if isinstance(known, e.HooksEnded):
            return known
        hooks: dict[str, Hook] = {}
        for file, matching in await self.matches(occasion):
            hooks = {hook.id: hook for hook in await self._trusted(file, matching)} | hooks
        if not (known or hooks):
            return None
        runs = known.runs if known else await self._plan(list(hooks.values()))
        given = await self._input(occasion)
        async with self._watching_files(occasion, runs[0]), self._showing_the_wait(runs):
            if not known:
                await self.journal.append(e.HooksStarted(occasion=occasion.key, runs=runs))
            outcomes = await asyncio.gather(*(self._run(run, hooks.get(run.hook), occasion, given) for run in runs))
        labelled = [(run.label, outcome) for run, outcome in zip(runs, outcomes, strict=True)]
        ended, others = conclude(occasion, labelled, self.journal.state)
        await self.journal.append(ended, *others)
        for run in (run for run in runs if not run.background):
            await self.processes.remove(run.process)
        return ended

    async def collect_background(self) -> None:
        """Logs the outcomes of the background runs that have ended. They come too late to decide anything."""
        for run in self.journal.state.hooks.background:
            if await self.processes.has_ended(run.process):
                await self._take_from_background(run)

    async def clean_up(self) -> None:
        """Stops the runs that an ending turn waits for, and removes what finished runs have left on the disk."""
        progress = self.journal.state.hooks
        started = [run for it in progress.occasions.values() if isinstance(it, e.HooksStarted) for run in it.runs]
        await asyncio.gather(*(self.processes.stop(run.process) for run in started if not run.background))
        if self.files or progress.occasions:
            await self.processes.remove_all(keep=[run.process for run in progress.background])

    async def _take_from_background(self, run: e.HookRun) -> None:
        outcome = await self.processes.outcome(run.process, "", "", self.journal.state.workspace)
        told = [e.HookFeedback(label=run.label, text=text) for text in (outcome.refusal, outcome.context) if text]
        events = [e.HooksEnded(occasion=run.process), *reports(run.label, outcome), *told]
        await self.journal.record(lambda state: events if run in state.hooks.background else [])
        await self.processes.remove(run.process)

    async def _trusted(self, file: HookFile, hooks: list[Hook]) -> list[Hook]:
        """Checks a repository's scripts as they are now, since the agent may have changed them. It may ask."""
        if file.name is None:
            return hooks
        state, trust = self.journal.state, self.library.trust
        with suppress(ValueError):  # The library gives the reason.
            item = await asyncio.to_thread(file.trust_item, self._paths())
            while trust.verdict(state, item) is None and self.journal.state.is_watched and state.turn:
                await self.trust.wait_for([item])
                item = await asyncio.to_thread(file.trust_item, self._paths())
            if (verdict := trust.verdict(state, item)) is not None:
                return hooks if verdict else []
        return await asyncio.to_thread(self.library.trusted, file, hooks, self._paths())

    async def _plan(self, hooks: Sequence[Hook]) -> tuple[e.HookRun, ...]:
        if any(hook.background for hook in hooks):
            await self.collect_background()
        room = MAX_IN_BACKGROUND - len(self.journal.state.hooks.background)
        runs = []
        for hook in hooks:
            is_background = hook.background and not hook.obstacle and (room := room - 1) >= 0
            process = await self.processes.prepare()
            runs.append(e.HookRun(process=process, hook=hook.id, label=hook.label, background=is_background))
        return tuple(runs)

    async def _run(self, run: e.HookRun, hook: Hook | None, occasion: Occasion, given: dict[str, Any]) -> HookOutcome:
        """Starts a run and waits for it. After a restart, its hook may be gone from the files."""
        state = self.journal.state
        if hook:
            if hook.background and not (run.background or hook.obstacle):
                return HookOutcome(failure=CROWDED)
            name = {"tool_name": hook.first_match(occasion.names)} if occasion.call else {}
            if failure := await self.processes.start(run.process, hook, state, given | name):
                return replace(failure, is_undecided=not hook.background)
        if run.background:
            return HookOutcome()
        return await self.processes.outcome(run.process, occasion.event, hook.command if hook else "", state.workspace)

    async def _input(self, occasion: Occasion) -> dict[str, Any]:
        state, path = self.journal.state, self.processes.transcript
        # Around a call it may lag, as Claude Code's does: writing it each time would slow every call.
        if occasion.call is None or not (await asyncio.to_thread(path.exists)):
            entries = (await self.history.conversation(state)).entries
            with suppress(OSError):  # Most hooks never read it, and one that does will fail and say so.
                await asyncio.to_thread(transcript.write, path, state.id, entries)
        agent = {"agent_id": state.id, "agent_type": agent_type(state), "agent_transcript_path": str(path)}
        return {
            **common_input(state, path, occasion.event),
            **(agent if state.parent else {}),
            **(occasion.call.fields() if occasion.call else {}),
            **occasion.fields,
        }

    @asynccontextmanager
    async def _watching_files(self, occasion: Occasion, run: e.HookRun) -> AsyncIterator[None]:
        """Counts what hooks change, as a formatter does, among the turn's changes, so that undo covers it."""
        state = self.journal.state
        if not (occasion.may_change_files and state.turn) or state.is_read_only:
            yield
            return
        await self.checkpointing.before_hooks(run.process, run.label)
        yield
        await self.checkpointing.after_call(run.process)

    @asynccontextmanager
    async def _showing_the_wait(self, runs: Sequence[e.HookRun]) -> AsyncIterator[None]:
        activity = e.Activity(kind="hook", reason=", ".join(run.label for run in runs))
        timer = asyncio.get_running_loop().call_later(NOTICEABLE_SECONDS, self.journal.in_flight.show, activity)
        try:
            yield
        finally:
            timer.cancel()
            self.journal.in_flight.show(None)

    def _paths(self) -> PathPolicy:
        return PathPolicy(self.journal.state, self.library.confinement)
