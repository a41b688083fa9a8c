"""Masks what goes to a model and what streams back. The log may hold a value from before it became a secret."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from broker.log.in_flight import Kind
from broker.models.exchange import Message, ModelOutput, ModelRequest, OnDelta
from broker.secrets.events import masked
from broker.secrets.streams import MaskedText
from tools.common.masking import Masker


async def masked_request(request: ModelRequest, masker: Masker) -> ModelRequest:
    def mask(message: Message) -> Message:
        if isinstance(message, ModelOutput):
            return ModelOutput(masked(tuple(message.blocks), masker))
        return replace(message, text=masker.mask(message.text))

    def mask_all() -> ModelRequest:
        return replace(request, system=masker.mask(request.system), messages=[mask(it) for it in request.messages])

    return await asyncio.to_thread(mask_all) if masker else request


@contextmanager
def masked_deltas(write: OnDelta, masker: Masker) -> Iterator[OnDelta]:
    """Yields what takes an answer's deltas in place of `write`, and masks them across their borders."""
    if not masker:
        yield write
        return
    stream = MaskedText(masker)
    current: Kind = "text"

    def take(kind: Kind, text: str) -> None:
        nonlocal current
        if kind != current:
            write(current, stream.finish())
            current = kind
        write(kind, stream.feed(text))

    try:
        yield take
    except BaseException:
        write(current, stream.release())
        raise
    write(current, stream.finish())
