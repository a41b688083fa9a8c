"""Marks a server's going and coming in the log. What is owed afterwards is the loop's usual business."""

from broker import events as e
from broker.agent.agent import Agent


async def suspend(agent: Agent) -> None:
    """A stop in good order loses none of the answer, and doesn't count as a crash."""
    await agent.journal.commit(lambda state: _after_partial_answer(agent, e.Suspended()) if state.turn else [])


async def recover(agent: Agent) -> None:
    await agent.journal.record(
        lambda state: _after_partial_answer(agent, e.Recovered(suspect=_is_suspect(agent))) if state.turn else []
    )


def _after_partial_answer(agent: Agent, mark: e.Stored) -> list[e.Stored]:
    return [*agent.journal.live.partial_answer("interrupted"), mark]


def _is_suspect(agent: Agent) -> bool:
    """Whether the step that is about to be repeated may be what took the server down. Waiting cannot be."""
    turn, tools = agent.turn, agent.services.tools
    running = [tools.get(call.name) for call in turn.calls if call.id in turn.started]
    only_waiting = all(tool and tool.reattaches for tool in running) if running else turn.paused or turn.questions
    return not (turn.suspended or turn.awaited_screens or only_waiting)
