"""Works out from the log what the model has seen of a file."""

from pathlib import Path

from broker.agent import context_window
from broker.agent.history import History
from broker.models.model import Model
from broker.protocol import events as e
from broker.state.session import State
from tools.base.result import FileView
from tools.files.names import printable


async def views_of(history: History, state: State, model: Model, location: Path) -> list[FileView]:
    turn = state.running_turn
    conversation = context_window.with_results_cut(await history.conversation(state), model)
    results = [entry.event for entry in conversation.entries if isinstance(entry.event, e.ToolResult)]
    # The model wrote this call before it got the result of a read in the same answer.
    seen = [result for result in results if result.asked_in != turn.asked_in or "diff" in result.details]

    def cut(entries: list[e.LogEntry]) -> list[e.LogEntry]:
        return context_window.with_results_cut(conversation.with_entries(entries), model).entries if entries else []

    views = [*await history.summarised_views(state, cut), *(result.view for result in seen if result.view)]
    path = printable(str(location))
    return [view for view in views if view.path == path]
