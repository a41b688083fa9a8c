"""Asks a model in its provider's format, and reads the answer back into Moorage's."""

import asyncio
import gc
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Protocol

from broker.models.access_tokens import with_access_token
from broker.models.adapters.answer import PartialAnswer
from broker.models.adapters.errors import ProviderError, UnknownHostError, error_from_exception, host_in
from broker.models.adapters.ollama_windows import OllamaWindows
from broker.models.exchange import Credentials, ModelError, ModelReply, ModelRequest, OnDelta
from broker.models.meter import Meter
from broker.models.model import Api

MODULES: dict[Api, str] = {
    "openai-completions": "chat",
    "openai-responses": "responses",
    "anthropic-messages": "messages",
    "google-generative-ai": "via_litellm",
    "litellm": "via_litellm",
    "scripted": "scripted",
}

# The SDKs import each other, and two threads that import the same packages can deadlock.
_importing = threading.Lock()


class Adapter(Protocol):
    """Calls one API. Each module in `MODULES` has a `connect()` that returns one, and is run in a thread."""

    async def ask(self, request: ModelRequest, credentials: Credentials, answer: PartialAnswer) -> ModelReply:
        """Writes what arrives to `answer` and returns `answer.reply(…)`, or raises a `ProviderError`."""

    async def close(self) -> None: ...


class Adapters:
    """Sends each request through the adapter for its model's API. An adapter and its SDK load on first use."""

    def __init__(self, stall_seconds: float = 300) -> None:
        self._stall_seconds = stall_seconds
        self._adapters: dict[str, asyncio.Task[Adapter]] = {}
        self.ollama_windows = OllamaWindows()
        self._answered: set[str | None] = set()

    async def ask(
        self, meter: Meter, credentials: Credentials, on_delta: OnDelta, on_pause: Callable[[], None] = lambda: None
    ) -> ModelReply | ModelError:
        """Makes one attempt at the meter's request. Cancelling it hangs up on the provider.

        `on_pause` is called after a batch of deltas, when the next will take a moment.
        """
        meter.outcome = await with_access_token(
            credentials, lambda keyed: self._attempt(meter, keyed, on_delta, on_pause)
        )
        return meter.outcome

    async def _attempt(
        self, meter: Meter, credentials: Credentials, on_delta: OnDelta, on_pause: Callable[[], None]
    ) -> ModelReply | ModelError:
        model = meter.request.model
        try:
            meter.outcome = await self._ask(meter, credentials, on_delta, on_pause)
        except Exception as error:
            provider_error = error_from_exception(error)
            if isinstance(provider_error, UnknownHostError) and model.base_url in self._answered:
                provider_error = ProviderError(
                    "connection", provider_error.detail
                )  # the name is right, so the network is down
            meter.outcome = provider_error.to_model_error(model, credentials)
        else:
            self._answered.add(model.base_url)
        return meter.outcome

    async def close(self) -> None:
        loading, self._adapters = self._adapters, {}
        for adapter in await asyncio.gather(*loading.values(), return_exceptions=True):
            if not isinstance(adapter, BaseException):
                await adapter.close()

    async def _ask(
        self, meter: Meter, credentials: Credentials, on_delta: OnDelta, on_pause: Callable[[], None]
    ) -> ModelReply:
        request = meter.request
        _check_sendable(request.model.base_url, credentials)
        if request.model.server == "ollama":
            adapter = await self._adapter("ollama", self.ollama_windows)
        else:
            adapter = await self._adapter(MODULES[request.model.api])
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                answer = meter.answer = PartialAnswer(on_delta, deadline, self._stall_seconds, request.model.local)
                answer.on_pause = on_pause
                return await adapter.ask(request, credentials, answer)
        except TimeoutError:
            if deadline.expired():
                raise answer.timeout_error() from None
            raise

    async def _adapter(self, module: str, *arguments: object) -> Adapter:
        task = self._adapters.get(module)
        if task is None or (task.done() and task.exception()):
            task = self._adapters[module] = asyncio.create_task(asyncio.to_thread(_connect, module, *arguments))
        return await asyncio.shield(task)


def _check_sendable(address: str | None, credentials: Credentials) -> None:
    """Rejects a bad address or key. An HTTP client would too, but would quote the key in its message."""
    if address and not host_in(address):
        raise ProviderError("address", "An address looks like https://example.com/v1 or http://localhost:8080/v1")
    secrets = "".join([credentials.key or "", *credentials.headers.values()])
    if not (secrets.isascii() and secrets.isprintable()):
        raise ProviderError("key", "It, or a header that goes with it, holds a line break or a character outside ASCII")


def _connect(module: str, *arguments: object) -> Adapter:
    name = f"{__name__}.{module}"
    with _importing:
        is_first = name not in sys.modules
        adapter: Adapter = importlib.import_module(name).connect(*arguments)
        if is_first:  # An SDK is never unloaded, and scanning it would slow every full collection.
            gc.freeze()
        return adapter
