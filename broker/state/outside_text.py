"""Tracks what the model has read besides the person's words, which might now be steering it."""

import re

from broker.protocol import events as e
from broker.state.session import State
from tools.common.untrusted import FENCE_TAG

# What a command prints is not fenced, so the usual ways to fetch a page with one count as well.
FETCHES = re.compile(r"\b(?:curl|wget|gh|glab|lynx|w3m)\s|\bhttps?://(?!localhost\b|127\.0\.0\.1\b)")
TOOLS_THAT_READ_NO_FILE = ("memory", "todo", "ask", "plan")
KEPT_CHARACTERS = 2000


def fold(state: State, event: e.StoredEvent) -> bool:
    """Says whether it has read text from outside since the person's message."""
    if isinstance(event, e.TurnStarted) and not event.continues:
        return False
    if isinstance(event, e.UserMessage) and event.sender == "webhook":
        return True
    if state.has_read_outside_text or not event.traits.to_model or isinstance(event, e.UserMessage):
        return state.has_read_outside_text
    if isinstance(event, e.AssistantMessage):
        commands = (call.arguments.get(name) for call in event.calls for name in _typed(call.name))
        return any(isinstance(each, str) and FETCHES.search(each) for each in commands)
    return "untrusted_" in event.model_text and bool(FENCE_TAG.search(event.model_text))


def fold_workspace_text(state: State, event: e.StoredEvent) -> bool:
    """Says whether it has ever read a file or an output. An order in one can wait for a later turn."""
    if state.has_read_workspace_text:
        return True
    match event:
        case e.PrefixSet():
            return event.has_project_text
        case e.UserMessage():
            return bool(event.attachments or event.skill) or event.sender != "person"
        case e.ToolResult():
            calls = state.turn.calls if state.turn else ()
            return not any(call.id == event.call and call.name in TOOLS_THAT_READ_NO_FILE for call in calls)
    return event.traits.to_model and not isinstance(event, e.AssistantMessage | e.MemoryUndone)


def fold_own_words(state: State, event: e.StoredEvent) -> str:
    if isinstance(event, e.UserMessage):
        return event.text[:KEPT_CHARACTERS] if event.sender == "person" else ""
    return state.own_words


def _typed(tool: str) -> tuple[str, ...]:
    """Names the arguments of a call that a shell may run."""
    return ("command", "text") if tool == "terminal" else ("command",)
