"""Masks secrets in events. Only content changes, never what names a type, a file, a tool or a model."""

from dataclasses import replace
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from broker.protocol import events as e
from broker.protocol.blocks import ThinkingBlock
from tools.base.result import Result
from tools.common.masking import Masker

T = TypeVar("T")

IDENTIFIERS = frozenset(
    {"id", "call", "question", "job", "name", "tool", "tools", "model", "media_type", "digest", "hosts", "secrets"}
    | {"workspace", "project", "branch", "base", "parent", "path", "paths"}
    | {"session", "saved", "restores", "failed_model", "purpose", "folder"}
    | {"child", "ancestors", "allowed", "denied", "overspending_allowed"}
    | {"machine", "old_machine", "old_workspace"}
    | {"occasion", "process", "hook"}
)


def masked(value: T, masker: Masker) -> T:
    """Returns an event, a block or a tuple of them with its secrets masked."""
    result: T = _masked(value, masker) if masker else value
    return result


def masked_result(result: Result, masker: Masker) -> Result:
    text = masker.mask(result.text)
    details = result.details if text == result.text else _without_colours(result.details)
    return replace(result, text=text, details=masked(details, masker))


def _without_colours(details: dict[str, Any]) -> dict[str, Any]:
    """Drops the coloured copy of an output that held a secret, since a colour may start in the middle of it."""
    return {key: value for key, value in details.items() if key != "ansi"}


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, tuple):
        return tuple(_masked(item, masker) for item in value)
    if isinstance(value, dict):  # Its own keys name arguments or details.
        return {key: masker.mask_json(item) for key, item in value.items()}
    if not isinstance(value, BaseModel):
        return masker.mask(value) if isinstance(value, str) else value
    fields = {name: getattr(value, name) for name in _content_fields(type(value))}
    changes = {name: new for name, old in fields.items() if (new := _masked(old, masker)) != old}
    if changes and isinstance(value, ThinkingBlock):
        changes["echo"] = None  # Its signature is for the other text.
    if "text" in changes and isinstance(value, e.ToolResult):
        changes["details"] = _without_colours(changes.get("details", value.details))
    return value.model_copy(update=changes) if changes else value


@cache
def _content_fields(model: type[BaseModel]) -> list[str]:
    fields = model.model_fields.items()
    return [name for name, field in fields if name not in IDENTIFIERS and not _is_choice(field.annotation)]


def _is_choice(annotation: Any) -> bool:
    return any(get_origin(each) is Literal for each in (annotation, *get_args(annotation)))
