"""Finds models by name, picks the default one, and resolves the credentials for each."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from broker.errors import RequestError, StartupError
from broker.models.adapters import Adapters
from broker.models.catalogue.discovery.lists import ModelLists
from broker.models.catalogue.inventory import Inventory
from broker.models.catalogue.learned import RECORDS as LEARNED
from broker.models.catalogue.learned import LearnedLimits
from broker.models.exchange import Credentials, ModelError
from broker.models.model import Model
from broker.models.oauth.account import RECORDS as ACCOUNTS
from broker.models.oauth.accounts import Accounts
from broker.models.options import ModelOptions
from broker.models.providers.presets import CHAT, CHATGPT, PRESETS
from broker.models.providers.provider import Provider
from broker.models.providers.saved import PREFERENCES, PROVIDERS, SavedSettings
from broker.models.providers.sources import ProviderSources
from broker.models.providers.urls import normalize_url
from broker.protocol.blocks import ThinkingLevel
from broker.store import Store
from tools.common.secret_values import SecretResolver

RELIST_SECONDS = 1
LIST_WAIT_SECONDS = 5
NO_MODEL = "There is no model yet. Add a provider in /settings, or set ANTHROPIC_API_KEY or OPENAI_API_KEY."


@dataclass(frozen=True)
class CatalogueEntry:
    model: Model
    scoped: bool
    starred: bool


class Catalogue:
    def __init__(self, options: ModelOptions, store: Store, adapters: Adapters) -> None:
        self.options = options
        self.store = store
        self.adapters = adapters
        self.saved = SavedSettings(store, self._invalidate)
        self.sources = ProviderSources(options, self.saved)
        self.accounts = Accounts(store, self.sources.vault, self._invalidate)
        self.resolver = SecretResolver(options.home)
        self.lists = ModelLists(store, self.resolver, self._invalidate)
        self.learned = LearnedLimits(store)
        self._inventory = Inventory()
        self._key_variables: frozenset[str] = frozenset()
        self._stale = True
        self._rebuilding: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, options: ModelOptions, store: Store, adapters: Adapters) -> "Catalogue":
        """Loads the settings and the cached model lists. Missing lists are fetched in the background."""
        catalogue = cls(options, store, adapters)
        try:
            if options.litellm_url:
                normalize_url(options.litellm_url, CHAT)
        except ValueError as error:
            raise StartupError(f"LITELLM_URL {error}") from None
        try:
            await asyncio.to_thread(catalogue.sources.vault.prepare)
        except OSError as error:
            raise StartupError(f"{catalogue.sources.vault.path} cannot be written: {error.strerror}") from None
        await catalogue.saved.load()
        await catalogue.accounts.load()
        await catalogue.lists.load()
        await catalogue.learned.load()
        inventory = await catalogue.inventory()
        catalogue._check_startup_settings(inventory)
        catalogue._fetch_missing_lists(inventory)
        store.watch_records(catalogue.reload, PROVIDERS, PREFERENCES, ACCOUNTS)
        store.watch_records(catalogue.learned.load, LEARNED)
        return catalogue

    async def reload(self) -> None:
        """Takes up other machines' changes. Lists are not shared, since `localhost` is another server on each."""
        await self.saved.load()
        await self.accounts.take_up()
        self._fetch_missing_lists(await self.inventory())

    async def close(self) -> None:
        await self.lists.close()
        await self.accounts.close()
        await self.resolver.close()

    async def models(self) -> list[CatalogueEntry]:
        """Returns the models to offer, scoped ones first. Refreshes old lists in the background, for the next call."""
        inventory = await self.inventory()
        for provider in inventory.providers.values():
            if provider.lists_models:
                self.lists.refresh(provider)
        shown = inventory.scoped if self.options.scoped_only else inventory.scoped | inventory.listed
        starred = set(self.saved.preferences.starred)
        return [CatalogueEntry(model, ref in inventory.scoped, ref in starred) for ref, model in shown.items()]

    async def default(self) -> Model | None:
        return (await self.inventory()).default

    async def find(self, ref: str | None) -> Model:
        """Returns the model of that name, or the default one for None. Raises RequestError if it cannot be used."""
        model = (await self.inventory()).get(ref) or await self._search(ref)
        if not self._is_allowed(model):
            raise RequestError(
                "unknown_model", f"{self.label(model)} is not among the models allowed here. Pick another."
            )
        provider = self._inventory.providers.get(model.provider)
        # A hosted provider's own model at another address is behind a proxy.
        if provider and provider.is_inspected and not (provider.preset.kind == "hosted" and model.price):
            await self.lists.inspect(provider, model)
            model = (await self.inventory()).get(model.ref) or model
        return self._with_limits(model)

    async def usable(self, ref: str | None) -> Model | None:
        """Returns what `find` would, or None where that would raise or wait for a provider's list."""
        model = (await self.inventory()).get(ref)
        return self._with_limits(model) if model and self._is_allowed(model) else None

    async def fallbacks_for(self, failed: Model, error: ModelError) -> list[str]:
        """Returns the person's fallbacks, and then the provider's free model if that is what the refusal calls for."""
        provider = (await self.inventory()).provider(failed.provider)
        free = provider and provider.preset.free_model_for(failed, error)
        return [*self.saved.preferences.fallbacks, *([f"{failed.provider}/{free}"] if free else [])]

    async def learn(self, model: Model, error: ModelError) -> bool:
        """Keeps the limit that a refusal states. Returns whether the request is worth making again."""
        configured = (await self.inventory()).get(model.ref)
        return bool(configured and await self.learned.learn(configured, model, error))

    async def forget_window(self, model: Model) -> bool:
        """Forgets a context window that was learned from a refusal, and returns whether there was one."""
        configured = (await self.inventory()).get(model.ref)
        return bool(configured and await self.learned.forget_window(configured))

    async def credentials(self, model: Model) -> Credentials:
        provider = (await self.inventory()).provider(model.provider)
        if provider is None:
            raise RequestError("bad_provider", f"The provider {model.provider} has been removed. Pick another model.")
        return await provider.credentials(self.resolver, model)

    def label(self, model: Model) -> str:
        return model.name if self.options.names_only or model.hidden else model.ref

    def thinking_for(self, model: Model) -> ThinkingLevel | None:
        """Returns the thinking level that a new session on this model starts with."""
        return self._inventory.levels.get(model.ref, self._inventory.level)

    @property
    def default_thinking(self) -> ThinkingLevel | None:
        default = self._inventory.default
        return self.thinking_for(default) if default else self._inventory.level

    @property
    def key_variables(self) -> frozenset[str]:
        """Returns the names of the environment variables that hold providers' keys."""
        return self._key_variables

    async def inventory(self) -> Inventory:
        """Returns the inventory, rebuilt first if a file or a setting has changed."""
        if self._rebuilding is None and (self._stale or self.sources.changed()):
            self._rebuilding = asyncio.create_task(self._rebuild())
        if self._rebuilding:
            await asyncio.shield(self._rebuilding)  # others wait for it too, and a turn can be aborted
        return self._inventory

    async def wait_for_lists(self, providers: Iterable[Provider], older_than: float) -> None:
        """Gives these providers a few seconds to list their models. A slower one goes on in the background."""
        if fetches := [fetch for provider in providers if (fetch := self.lists.refresh(provider, older_than))]:
            await asyncio.wait(fetches, timeout=LIST_WAIT_SECONDS)

    def _fetch_missing_lists(self, inventory: Inventory) -> None:
        for provider in inventory.providers.values():
            if provider.lists_models and self.lists.of(provider) is None:
                self.lists.refresh(provider)

    def _with_limits(self, model: Model) -> Model:
        return self.adapters.ollama_windows.within_memory(self.learned.apply(model))

    def _is_allowed(self, model: Model) -> bool:
        return model.hidden or not self.options.scoped_only or model.ref in self._inventory.scoped

    def _invalidate(self) -> None:
        self._stale = True

    async def _search(self, ref: str | None) -> Model:
        """Fetches fresh lists to look for a model that is not known, which its provider may have just added."""
        inventory = self._inventory
        asked = [it for it in inventory.providers.values() if ref is None or it is inventory.provider_of(ref)]
        await self.wait_for_lists(asked, older_than=RELIST_SECONDS)
        inventory = await self.inventory()
        if model := inventory.get(ref):
            return model
        for provider in asked:
            if error := self.lists.error_of(provider):
                problem = f"The models of {provider.name} could not be listed. {error.message} See /settings."
                raise RequestError("no_model" if ref is None else "unknown_model", problem)
        if ref is not None:
            raise RequestError(
                "unknown_model", f"The model {ref[:200]} cannot be used. {inventory.why_unusable(ref[:200])}"
            )
        if pinned := self.options.default_model:
            raise RequestError(
                "no_model", f"MOORAGE_MODEL is {pinned}, which cannot be used. {inventory.why_unusable(pinned)}"
            )
        raise RequestError("no_model", NO_MODEL)

    async def _rebuild(self) -> None:
        try:
            while True:
                self._stale = False
                self._inventory, self._key_variables = await asyncio.to_thread(self._build_inventory)
                if not (self._stale or self.sources.changed()):
                    return
        finally:
            self._rebuilding = None

    def _build_inventory(self) -> tuple[Inventory, frozenset[str]]:
        inventory = Inventory(self.sources.read(self.accounts.providers()), problems=self.sources.problems)
        inventory.add_models(self.lists.of, self._inventory.families)
        inventory.choose(self.options.default_model, self.saved.preferences, self.sources.pi_settings.content)
        # A variable that a file no longer names still holds a key.
        return inventory, self._key_variables | self.sources.key_variables()

    def _check_startup_settings(self, inventory: Inventory) -> None:
        if self.sources.home_file.problem:
            raise StartupError(self.sources.home_file.problem)
        pinned = self.options.default_model
        if not pinned or inventory.default or self.sources.problems:
            return
        provider = inventory.provider_of(pinned)
        # A key can still be added in /settings, and so can a provider that has a preset.
        can_be_added = pinned.partition("/")[0] in (*PRESETS, CHATGPT.id) and "/" in pinned
        awaited = provider.unusable_reason if provider else can_be_added
        if not awaited:
            raise StartupError(f"MOORAGE_MODEL is {pinned}, which cannot be used. {inventory.why_unusable(pinned)}")
