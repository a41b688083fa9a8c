"""Writes a conversation as the JSON lines that scripts expect at `transcript_path`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from broker.hooks.calls import NAMES, RENAMED
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from tools.common import durable


def write(path: Path, session: str, entries: Iterable[e.LogEntry]) -> None:
    durable.make_folders(path.parent)
    with durable.replacing(path) as file:
        for entry in entries:
            if message := _message(entry.event):
                line = {
                    "type": message["role"],
                    "message": message,
                    "sessionId": session,
                    "timestamp": entry.at.isoformat(),
                }
                # Without spaces, since scripts search for `"role":"assistant"`.
                file.write(json.dumps(line, ensure_ascii=False, separators=(",", ":")).encode() + b"\n")


def _message(event: e.StoredEvent) -> dict[str, Any] | None:
    match event:
        case e.UserMessage():
            return {"role": "user", "content": event.text}
        case e.AssistantMessage():
            return {"role": "assistant", "model": event.model, "content": list(_blocks(event))}
        case e.ToolResult():
            result = {"type": "tool_result", "tool_use_id": event.call, "content": event.text}
            return {"role": "user", "content": [result | {"is_error": event.is_error}]}
    return None


def _blocks(answer: e.AssistantMessage) -> Iterator[dict[str, Any]]:
    for block in answer.blocks:
        if isinstance(block, TextBlock):
            yield {"type": "text", "text": block.text}
        elif isinstance(block, ToolCall):
            given = {RENAMED.get(block.name, {}).get(name, name): value for name, value in block.arguments.items()}
            yield {"type": "tool_use", "id": block.id, "name": NAMES.get(block.name, [block.name])[0], "input": given}
