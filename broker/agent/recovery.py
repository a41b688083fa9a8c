"""Logs that a server stopped or started during a turn. The agent loop then goes on as usual."""

from collections.abc import Iterator, Mapping

from broker.agent import model_client, tool_calls
from broker.log.journal import Journal
from broker.protocol import events as e
from broker.state.session import State
from tools.base.result import Result
from tools.base.tool import Tool

RESTORED = "The home was restored from a backup that was made during this work, so what came of it is not known."
UNKNOWN = Result(
    f"{RESTORED} Check whether it took effect before trying again.", is_error=True, details={"outcome": "interrupted"}
)


async def suspend(journal: Journal) -> None:
    """Logs an orderly stop, which keeps the partial answer and doesn't count as a crash."""
    await journal.commit(lambda state: _marked(journal, state, e.Suspended()))


async def recover(journal: Journal, tools: Mapping[str, Tool]) -> None:
    await journal.record(lambda state: _marked(journal, state, e.Recovered(suspect=_is_suspect(tools, state))))


async def end_all_work(journal: Journal) -> None:
    """Ends what a restored backup holds as unfinished, since it may have happened after the backup was made."""
    await journal.commit(lambda state: list(_endings(journal, state)))


def can_resume_calls(tools: Mapping[str, Tool], state: State) -> bool:
    """Says whether every running call could be cancelled now, and still get its real result afterwards."""
    running = [call for call in state.turn.calls if call.id in state.turn.started] if state.turn else []
    traits = (tools[call.name].traits_of(call.arguments) for call in running if call.name in tools)
    return all(each.reattaches or each.access == "read" for each in traits)


def _endings(journal: Journal, state: State) -> Iterator[e.StoredEvent]:
    yield from model_client.unfinished(journal, state, "interrupted")
    for job in state.running_jobs:
        yield e.JobEnded(job=job.start.job, outcome="lost, outcome unknown", output=RESTORED, stopped=True)
    if state.restoring:
        yield e.Restored(error=RESTORED)
    if state.status != "idle":
        yield e.AbortRequested()  # It holds the waiting messages.
    if turn := state.turn:
        yield from (tool_calls.result_event(call, turn.asked_in, UNKNOWN) for call in turn.calls)
        yield e.TurnEnded(reason="error", message=RESTORED)


def _marked(journal: Journal, state: State, mark: e.StoredEvent) -> list[e.StoredEvent]:
    return [*model_client.unfinished(journal, state, "interrupted"), *([mark] if state.turn else [])]


def _is_suspect(tools: Mapping[str, Tool], state: State) -> bool:
    """Says whether the step that will be repeated may have crashed the server. A step that only waits cannot have."""
    if (turn := state.turn) is None:
        return False
    running = [call for call in turn.calls if call.id in turn.started]
    reattach = all(call.name in tools and tools[call.name].traits_of(call.arguments).reattaches for call in running)
    only_waiting = reattach if running else turn.paused or turn.questions
    return not (turn.suspended or turn.awaited_screens or turn.attempts.quota_wait or only_waiting)
