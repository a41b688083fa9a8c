"""Tracks whether the model has read text from outside since the person's message, which might now be steering it."""

import re

from broker.protocol import events as e
from broker.state.session import State
from tools.common.untrusted import FENCE_TAG

# What a command prints is not fenced, so the usual ways to fetch a page with one count as well.
FETCHES = re.compile(r"\b(?:curl|wget|gh|glab|lynx|w3m)\s|\bhttps?://(?!localhost\b|127\.0\.0\.1\b)")


def fold(state: State, event: e.StoredEvent) -> bool:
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


def _typed(tool: str) -> tuple[str, ...]:
    """Names the arguments of a call that a shell may run."""
    return ("command", "text") if tool == "terminal" else ("command",)
