"""Removes a text from stored events of any type. Only content changes, so every log folds as it did."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from broker.protocol import events as e
from broker.purge.text import PurgedText
from broker.secrets.events import IDENTIFIERS, masked

KEPT_DETAILS = ("job", "outcome", "session", "child")
"""The details of a result that are read as ids or keywords."""


@dataclass(frozen=True)
class EventRewriter:
    text: PurgedText

    def __call__(self, type: str, data: str) -> str:
        """Returns an event's JSON without the text, or as it is if there is nothing to remove."""
        if not self.text.is_in_json(data):
            return data
        try:
            event = e.STORED[type].model_validate_json(data)
        except (KeyError, ValidationError):  # It is damaged, or from a newer Moorage.
            with suppress(ValueError):
                value = json.loads(data)
                return data if (new := self._untyped(value)) == value else to_json(new).decode()
            return self.text.mask(data)
        changed = masked(event, self.text)
        changed = changed.model_copy(update=_kept(event, changed))
        if changed == event:
            return data
        if isinstance(changed, e.ToolResult):  # The model must read the file again, or it would write the mark into it.
            changed = changed.model_copy(update={"view": None})
        try:
            return event.model_validate_json(changed.model_dump_json()).model_dump_json()
        except ValidationError:  # The text is part of a field that has a fixed form.
            return data

    def _untyped(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: it if key in (*IDENTIFIERS, "type") else self._untyped(it) for key, it in value.items()}
        return list(map(self._untyped, value)) if isinstance(value, list) else self.text.mask_json(value)


def _kept(event: e.StoredEvent, changed: e.StoredEvent) -> dict[str, Any]:
    """Returns the fields that are content in some events, but ids or keywords in this one."""
    if isinstance(event, e.UserMessage) or event.type.startswith("message_"):
        return event.model_dump(include={"message"})
    if isinstance(event, e.Answered) and event.value == "withdrawn":
        return {"value": event.value}
    if isinstance(event, e.ToolResult) and isinstance(changed, e.ToolResult):
        return {"details": changed.details | {key: event.details[key] for key in KEPT_DETAILS if key in event.details}}
    return {}
