"""Masks text that is passed on in pieces: an answer's deltas, a call's progress, and an export."""

import asyncio
from collections.abc import AsyncIterator

from tools.common.masking import Masker


class MaskedText:
    """A `MaskedStream` for text. A piece may end in half of a surrogate pair."""

    def __init__(self, masker: Masker) -> None:
        self._stream = masker.stream()

    def feed(self, text: str) -> str:
        return _decoded(self._stream.feed(text.encode(errors="surrogatepass")))

    def release(self) -> str:
        return _decoded(self._stream.release())

    def finish(self) -> str:
        return _decoded(self._stream.finish())


async def masked_pieces(pieces: AsyncIterator[str], masker: Masker) -> AsyncIterator[str]:
    stream = MaskedText(masker)
    async for piece in pieces:
        yield await asyncio.to_thread(stream.feed, piece) if masker else piece
    yield stream.finish()


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
