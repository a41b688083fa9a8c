"""Builds and reads the fields that Chat Completions and Responses have in common."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from broker.models.adapters.answer import Json, tokens
from broker.models.adapters.levels import thinking_for
from broker.models.exchange import Image, Message, ModelRequest, ToolReturn, UserInput
from broker.models.model import Model
from broker.protocol.blocks import Usage


def is_at(model: Model, domain: str) -> bool:
    return f".{urlsplit(model.base_url or 'https://api.openai.com').hostname}".endswith(f".{domain}")


def is_openai_model(model: Model) -> bool:
    return is_at(model, "openai.com") or bool(re.match(r"gpt-\d|o\d\b", model.id))


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"


def with_images_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Moves the images of tool results into a user's message after them, for servers whose results hold only text."""
    shown: list[ToolReturn] = []
    for message in messages:
        if isinstance(message, ToolReturn) and message.images:
            shown.append(message)
            message = replace(message, images=())
        elif shown and not isinstance(message, ToolReturn):
            yield _images_of(shown)
            shown = []
        yield message
    if shown:
        yield _images_of(shown)


def _images_of(results: Sequence[ToolReturn]) -> UserInput:
    sources = ", ".join(f"{len(result.images)} from {result.name}" for result in results)
    note = f"These images belong to the tool results above ({sources}). They are not from the user."
    return UserInput(note, [image for result in results for image in result.images])


def cache_key_field(request: ModelRequest, by_default: bool) -> Json:
    wanted = {"enabled": True, "disabled": False}.get(request.model.compat.get("promptCacheKeyMode", ""), by_default)
    return {"prompt_cache_key": request.cache_key[:64]} if wanted and request.cache_key else {}


def sampling_fields(request: ModelRequest) -> Json:
    compat, thinking = request.model.compat, thinking_for(request)
    by_level = compat.get("samplingParamsByThinkingLevel", {})
    return {**compat.get("samplingParams", {}), **by_level.get(thinking.level if thinking else "off", {})}


def usage_of(counts: Json) -> Usage:
    """Reads the token counts.

    These APIs count cached tokens as input too, and some servers leave thinking out of the output.
    """
    details: Any = counts.get("prompt_tokens_details") or counts.get("input_tokens_details")
    whole = tokens(counts, "prompt_tokens", "input_tokens")
    read = tokens(details, "cached_tokens") or tokens(counts, "prompt_cache_hit_tokens", "cached_tokens")
    written = tokens(details, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    output = max(tokens(counts, "completion_tokens", "output_tokens"), tokens(counts, "total_tokens") - whole)
    return Usage(input=max(whole - read - written, 0), output=output, cache_read=read, cache_write=written)
