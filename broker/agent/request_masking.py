"""Masks what goes to a model and what streams back. The log may hold a value from before it became a secret."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from broker.log.in_flight import Kind
from broker.models.exchange import Message, ModelOutput, ModelRequest, OnDelta
from broker.secrets.events import masked
from broker.secrets.streams import MaskedText
from tools.common.masking import Masker


class RequestMasker:
    """Masks the requests of one conversation. What a request shares with the one before is not masked again."""

    def __init__(self) -> None:
        self._last: tuple[Masker | None, Sequence[Message], list[Message]] = (None, [], [])
        """The latest masker, the messages that it was given, and their masked forms."""

    async def masked(self, request: ModelRequest, masker: Masker) -> ModelRequest:
        return await asyncio.to_thread(self._mask, request, masker) if masker else request

    def _mask(self, request: ModelRequest, masker: Masker) -> ModelRequest:
        last_masker, given, results = self._last
        known = dict(zip(map(id, given), results, strict=True)) if masker is last_masker else {}
        messages = [known.get(id(it)) or _masked_message(it, masker) for it in request.messages]
        self._last = (masker, tuple(request.messages), messages)
        return replace(request, system=masker.mask(request.system), messages=messages)


def _masked_message(message: Message, masker: Masker) -> Message:
    if isinstance(message, ModelOutput):
        return ModelOutput(masked(tuple(message.blocks), masker))
    return replace(message, text=masker.mask(message.text))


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
