"""Fetches the providers' model lists in the background, and keeps them across restarts."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel

from broker.errors import RequestError, StoreUnavailableError
from broker.models.catalogue.discovery.fetch import discover
from broker.models.catalogue.discovery.servers import facts_by_any_name
from broker.models.exchange import ModelError
from broker.models.model import Model
from broker.models.model_facts import ModelFacts
from broker.models.providers.provider import Provider
from broker.models.providers.urls import is_loopback
from broker.store import Store
from tools.common.secret_values import SecretResolver

KIND = "model_list"
FRESH_SECONDS = 3600
RETRY_SECONDS = 30
WINDOW_FRESH_SECONDS = 2
INSPECT_SECONDS = 5

log = logging.getLogger(__name__)


class CachedListing(BaseModel, frozen=True, defer_build=True):
    base_url: str | None
    models: list[tuple[str, ModelFacts]]
    """Pairs, so that another order is a change too: the first model may become the default."""
    fixed: bool = False
    """Whether these are the configured models, and not all that the provider has."""


@dataclass
class FetchAttempt:
    setup: object
    started: float
    task: asyncio.Task[None] | None = None
    error: ModelError | None = None
    answered: bool = False
    """Whether this or an earlier attempt has found out which server is at the address."""


class ModelLists:
    def __init__(self, store: Store, resolver: SecretResolver, on_change: Callable[[], None]) -> None:
        self._store = store
        self._resolver = resolver
        self._on_change = on_change
        self._lists: dict[str, CachedListing] = {}
        self._attempts: dict[str, FetchAttempt] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def load(self) -> None:
        records = await self._store.records(KIND)
        self._lists = {name: CachedListing.model_validate(record) for name, record in records.items()}

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def of(self, provider: Provider) -> dict[str, ModelFacts] | None:
        """Returns a provider's cached models, or None if it has never answered at its current address."""
        known = self._lists.get(provider.id)
        is_current = known and known.base_url == provider.base_url and known.fixed == provider.has_fixed_models
        return dict(known.models) if known and is_current and _is_asked(provider) else None

    def error_of(self, provider: Provider) -> ModelError | None:
        attempt = self._current_attempt(provider)
        return attempt.error if attempt and provider.lists_models else None

    def fetching(self, provider: Provider) -> bool:
        attempt = self._current_attempt(provider)
        return bool(attempt and attempt.task and not attempt.task.done())

    def refresh(self, provider: Provider, older_than: float | None = None) -> asyncio.Task[None] | None:
        """Fetches the list in the background unless it is fresh. Returns the fetch that is under way, if any."""
        if not _is_asked(provider) or provider.unusable_reason:
            return None
        attempt = self._current_attempt(provider)
        if attempt and self.fetching(provider):
            return attempt.task
        if older_than is None:
            # People load and unload local models all the time.
            changeable = provider.preset.kind == "local" or is_loopback(provider.base_url or "")
            older_than = RETRY_SECONDS if changeable or self.error_of(provider) else FRESH_SECONDS
        if attempt and time.monotonic() - attempt.started < older_than:
            return None
        answered = bool(attempt and attempt.answered)
        attempt = FetchAttempt(_setup(provider), time.monotonic(), error=self.error_of(provider), answered=answered)
        self._cancel(provider.id)
        self._attempts[provider.id] = attempt
        attempt.task = asyncio.create_task(self._fetch(provider, attempt))
        self._tasks.add(attempt.task)
        attempt.task.add_done_callback(self._tasks.discard)
        return attempt.task

    async def inspect(self, provider: Provider, model: Model) -> None:
        """Finds out which server runs a model and with what window. It waits briefly, unless the cache will do."""
        attempt, cached = self._current_attempt(provider), facts_by_any_name(self.of(provider) or {}, model.id)
        is_known = (attempt and attempt.answered) or (cached and cached.server)
        if is_known and model.server in (None, "ollama"):
            self.refresh(provider)
        # The other servers get a new window when the person restarts them, as an error may just have advised.
        elif fetch := self.refresh(provider, WINDOW_FRESH_SECONDS if is_known else 0):
            waited = time.monotonic() - self._attempts[provider.id].started
            await asyncio.wait([fetch], timeout=max(0, INSPECT_SECONDS - waited))

    async def forget(self, provider_id: str) -> None:
        self._cancel(provider_id)
        self._lists.pop(provider_id, None)
        await self._store.delete_record(KIND, provider_id)

    def _current_attempt(self, provider: Provider) -> FetchAttempt | None:
        attempt = self._attempts.get(provider.id)
        return attempt if attempt and attempt.setup == _setup(provider) else None

    def _cancel(self, provider_id: str) -> None:
        if (attempt := self._attempts.pop(provider_id, None)) and attempt.task:
            attempt.task.cancel()

    async def _fetch(self, provider: Provider, attempt: FetchAttempt) -> None:
        try:
            found = await discover(provider, await provider.credentials(self._resolver))
        except RequestError as error:
            found = ModelError("key", error.message)
        except Exception as error:  # nobody awaits this task, and its text could hold a header
            log.error("Listing the models of %s failed: %s", provider.id, type(error).__name__)
            found = ModelError("server", f"Its models could not be listed ({type(error).__name__}).")
        if isinstance(found, ModelError):
            attempt.error = found
            attempt.answered |= not found.is_transient
            return
        attempt.error = None
        latest = CachedListing(
            base_url=provider.base_url, models=list(found.models.items()), fixed=provider.has_fixed_models
        )
        if latest != self._lists.get(provider.id):
            with contextlib.suppress(StoreUnavailableError):  # the list still serves until the next start
                await self._store.put_record(KIND, provider.id, latest.model_dump(mode="json", exclude_defaults=True))
            self._lists[provider.id] = latest
            self._on_change()
        attempt.answered = True


def _is_asked(provider: Provider) -> bool:
    return provider.lists_models or provider.is_inspected


def _setup(provider: Provider) -> object:
    fixed = provider.configured_models.items() if provider.has_fixed_models else ()
    return provider.api, provider.base_url, provider.key, provider.headers, [(id, own.base_url) for id, own in fixed]
