"""Ends a turn. If it ends early, the partial answer is kept and every call gets a result."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from broker.agent.checkpointing import Checkpointing
from broker.agent.hook_runner import HookRunner
from broker.agent.loop import Step, next_step
from broker.agent.model_client import unfinished
from broker.agent.tool_calls import ToolCalls, result_event
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.state.session import State
from tools.base.result import Result

DONE = e.TurnEnded(reason="done")
NOT_RUN = Result("Not run: the turn was stopped first.", is_error=True, details={"outcome": "not run"})
CUT_SHORT = Result("Stopped before it finished; its outcome is unknown.", is_error=True, details={"outcome": "stopped"})


@dataclass
class TurnEnding:
    journal: Journal
    calls: ToolCalls
    checkpointing: Checkpointing
    hooks: HookRunner

    async def finish(self) -> None:
        await self.hooks.clean_up()
        await self.checkpointing.after_turn()
        # Asked again inside the commit, because a steering message may have come in just now.
        await self.journal.record(lambda state: [DONE] if next_step(state) is Step.FINISH else [])

    async def abort(self) -> None:
        await self._end_early(e.TurnEnded(reason="aborted"))

    async def fail(self, message: str) -> None:
        await self._end_early(e.TurnEnded(reason="error", message=message))

    async def stop_crashing(self) -> None:
        await self.fail("The server went down three times during this turn without making progress, so it was stopped.")

    async def stop_repeating(self) -> None:
        await self.fail("The model kept repeating itself without progress, even after it was told so, and was stopped.")

    async def stop_for_hook(self) -> None:
        await self.fail(self.journal.state.hooks.halt or "")

    async def stop_at_limit(self) -> None:
        await self.fail("It has made as many requests as its kind allows in one turn (`maxTurns`), and was stopped.")

    async def _end_early(self, end: e.TurnEnded) -> None:
        await self.hooks.clean_up()
        turn = self.journal.state.turn
        running = [call for call in turn.calls if call.id in turn.started] if turn else []
        outcomes = await asyncio.gather(*(self.calls.abort(call) for call in running))
        results = {call.id: outcome or CUT_SHORT for call, outcome in zip(running, outcomes, strict=True)}
        await self.checkpointing.after_turn()

        def closing(state: State) -> Iterator[e.StoredEvent]:
            if state.compaction_requested and end.message:
                yield e.CompactionFailed(message=end.message)
            if state.turn:
                yield from unfinished(self.journal, state, "aborted" if end.reason == "aborted" else "error")
                for call in state.turn.calls:
                    yield result_event(call, state.turn.asked_in, results.get(call.id, NOT_RUN))
                yield end

        await self.journal.record(lambda state: list(closing(state)))
