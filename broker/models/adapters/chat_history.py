"""Converts a conversation to Chat Completions messages."""

from collections.abc import Sequence

from broker.models.adapters.answer import Json
from broker.models.adapters.chat_thinking import thinking_format
from broker.models.adapters.openai_style import data_url, is_at, with_images_after_results
from broker.models.exchange import Image, ModelOutput, ModelRequest, ToolReturn, UserInput
from broker.models.model import Model
from broker.protocol.blocks import ToolCall

# Google's documented stand-in, for a call that another model made.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def chat_tools(request: ModelRequest) -> list[Json]:
    return [{"type": "function", "function": dict(tool)} for tool in request.tools]


def chat_messages(request: ModelRequest) -> list[Json]:
    model, compat = request.model, request.model.compat
    ids = _call_ids(request)
    bridged = compat.get("requiresAssistantAfterToolResult", "mistral" in model.id.lower())
    messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    for message in with_images_after_results(request.messages):
        if isinstance(message, ToolReturn):
            id = ids.get(message.call, message.call)
            messages.append({"role": "tool", "tool_call_id": id, "content": message.text})
            if compat.get("requiresToolResultName"):
                messages[-1]["name"] = message.name
        elif isinstance(message, UserInput):
            if bridged and messages and messages[-1]["role"] == "tool":
                messages.append({"role": "assistant", "content": "I have the results."})
            messages.append({"role": "user", "content": _content(message.text, message.images)})
        elif answer := _assistant(message, ids):
            messages.append(answer)
    _fill_in(messages, model)
    if request.cache_key and compat.get("cacheControlFormat", "claude" in model.id.lower()):
        _mark_for_cache(messages)
    return messages


def _mark_for_cache(messages: list[Json]) -> None:
    """Marks the system prompt and the end of the conversation, because Claude caches only up to a mark."""
    for message in (*(first for first in messages[:1] if first["role"] == "system"), messages[-1]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][-1]["cache_control"] = {"type": "ephemeral"}


def _call_ids(request: ModelRequest) -> dict[str, str]:
    """Maps a call's id to the one to send, where they differ.

    Kimi garbles its calls unless ids have the form that it was trained on.
    """
    if "kimi" not in request.model.id.lower():
        return {}
    results = [message for message in request.messages if isinstance(message, ToolReturn)]
    return {result.call: f"functions.{result.name}:{number}" for number, result in enumerate(results)}


def _content(text: str, images: Sequence[Image]) -> str | list[Json]:
    if not images:
        return text
    return [{"type": "text", "text": text}, *({"type": "image_url", "image_url": {"url": data_url(i)}} for i in images)]


def _assistant(answer: ModelOutput, ids: dict[str, str]) -> Json | None:
    """Converts an answer, unless it is only thinking."""
    if not (answer.texts or answer.calls):
        return None
    message: Json = {"role": "assistant", "content": "\n\n".join(answer.texts) or None}
    for call, arguments in answer.calls:
        function = {"name": call.name, "arguments": arguments}
        sent = {"id": ids.get(call.id, call.id), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(sent | call.echo.get("call", {}) if call.echo else sent)
    for block in answer.blocks:
        if provider_data := block.echo:
            if not isinstance(block, ToolCall) and (field := provider_data.get("field")):
                message[field] = message.get(field, "") + block.text
            message |= provider_data.get("message", {})
    return message


def _fill_in(messages: list[Json], model: Model) -> None:
    """Adds what some providers require of every earlier answer, also of one that came from elsewhere."""
    required = model.reasoning and thinking_format(model) == "deepseek"
    with_reasoning = model.compat.get("requiresReasoningContentOnAssistantMessages", required)
    with_signature = is_at(model, "googleapis.com") and model.api == "openai-completions"
    with_content = model.compat.get("requiresNonNullAssistantContent")
    if not (with_reasoning or with_signature or with_content):
        return
    for answer in (message for message in messages if message["role"] == "assistant"):
        if with_reasoning:
            answer.setdefault("reasoning_content", " ")
        if with_signature and "tool_calls" in answer:
            answer["tool_calls"][0].setdefault("extra_content", NO_SIGNATURE)
        if with_content:
            answer["content"] = answer["content"] or ""
