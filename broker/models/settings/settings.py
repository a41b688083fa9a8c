"""Lists, adds, changes and tests providers and models for /settings. Every change applies at once."""

import asyncio
from collections.abc import Sequence

from broker.errors import ConflictError, NotFoundError, RequestError, require_fewer
from broker.models.catalogue.catalogue import Catalogue
from broker.models.catalogue.inventory import Inventory
from broker.models.model_facts import UNKNOWN, ModelFacts
from broker.models.providers.built_in import BUILT_IN_PROVIDERS
from broker.models.providers.presets import ALL_PRESETS
from broker.models.providers.provider import SET_IN, Provider
from broker.models.providers.saved import Preferences, ProviderSecrets, SavedProvider
from broker.models.settings import local_servers
from broker.models.settings.connection_test import SamplePrefix, check_provider
from broker.models.settings.drafts import draft, free_id
from broker.models.settings.forms import ModelChange, ModelForm, ProviderForm
from broker.models.settings.views import (
    LocalServer,
    ModelView,
    Overview,
    PresetView,
    ProviderState,
    ProviderView,
    Verdict,
)
from broker.protocol.blocks import ThinkingLevel

INSPECTION_WAIT_SECONDS = 2
MAX_PROVIDERS = 200
MAX_TYPED_MODELS = 1000


class ModelSettings:
    def __init__(self, catalogue: Catalogue, sample_prefix: SamplePrefix) -> None:
        self._catalogue = catalogue
        self._sample_prefix = sample_prefix
        self._saved = catalogue.saved
        self._lists = catalogue.lists

    def presets(self) -> list[PresetView]:
        return [
            PresetView(
                id=preset.id,
                name=preset.name,
                kind=preset.kind,
                api=preset.api,
                base_url=preset.base_url,
                key_variable=next(iter(preset.key_variables), None),
                needs_address=preset.base_url is None and (preset.api != "litellm" or bool(preset.url_variables)),
                needs_model=not (preset.lists_models or preset.default_model),
            )
            for preset in ALL_PRESETS
        ]

    async def overview(self) -> Overview:
        """Returns the providers and the defaults without waiting. Old model lists are refreshed in the background."""
        inventory = await self._catalogue.inventory()
        for provider in inventory.providers.values():
            self._lists.refresh(provider)
        return Overview(
            providers=[self._view(provider, inventory) for provider in inventory.providers.values()],
            problems=inventory.problems,
            model=inventory.default.ref if inventory.default else None,
            model_pinned=bool(self._catalogue.options.default_model),
            fallback_models=list(self._saved.preferences.fallbacks),
            thinking=self._saved.preferences.thinking,
            effective_thinking=self._catalogue.default_thinking,
        )

    async def provider(self, provider_id: str) -> ProviderView:
        return self._view(await self._provider(provider_id), await self._catalogue.inventory())

    async def models(self, provider_id: str | None = None) -> list[ModelView]:
        """Returns all usable models, or one provider's, scoped ones first. It is never limited to the scoped ones."""
        # Configured models are on offer at once, so the page would not ask again to see what their server says.
        fixed = (it for it in (await self._catalogue.inventory()).providers.values() if it.has_fixed_models)
        if fetches := [fetch for it in fixed if self._lists.of(it) is None and (fetch := self._lists.refresh(it))]:
            await asyncio.wait(fetches, timeout=INSPECTION_WAIT_SECONDS)
        inventory, preferences = await self._catalogue.inventory(), self._saved.preferences
        views = []
        for ref, model in (inventory.scoped | inventory.listed).items():
            if provider_id in (None, model.provider):
                typed = preferences.typed.get(model.provider, {}).get(model.id)
                views.append(
                    ModelView(
                        **{name: getattr(model, name) for name in ModelView.model_fields if hasattr(model, name)},
                        default=model is inventory.default,
                        starred=ref in preferences.starred,
                        scoped=ref in inventory.scoped,
                        typed=ModelForm.of(model.id, typed) if typed else None,
                    )
                )
        return views

    async def local_servers(self) -> list[LocalServer]:
        """Returns the local model servers that answer within two seconds."""
        providers = (await self._catalogue.inventory()).providers.values()
        return await local_servers.probe(self._catalogue.options.local_servers, providers)

    async def add(self, form: ProviderForm) -> ProviderView:
        """Saves a new provider whether or not it answers, and waits a few seconds for its list of models."""
        async with self._saved.lock:
            require_fewer("too_many_providers", len(self._saved.providers), MAX_PROVIDERS, "providers", "Remove one.")
            provider, saved, secrets = await self._draft(form, None)
            await self._save(provider, saved, secrets, form.model)
        return await self.refresh(provider.id)

    async def change(self, provider_id: str, form: ProviderForm) -> ProviderView:
        async with self._saved.lock:
            await self._save(*await self._draft(form, provider_id), form.model)
        return await self.refresh(provider_id)

    async def remove(self, provider_id: str) -> None:
        """Removes a provider with its key, stars and typed models. Sessions that used it ask for another model."""
        async with self._saved.lock:
            if account := self._catalogue.accounts.by_id.get(provider_id):
                if not await account.sign_out():
                    raise RequestError("bad_provider", f"{account.problem} Then remove it again.")
                await self._catalogue.accounts.remove(provider_id)
            else:
                await self._own(provider_id)
            await self._saved.delete(provider_id)
            await self._lists.forget(provider_id)

    async def sign_out(self, provider_id: str) -> ProviderView:
        """Revokes a ChatGPT provider's tokens. It stays in the list, for the next sign-in to the same account."""
        provider = await self._provider(provider_id)
        if (account := self._catalogue.accounts.by_id.get(provider_id)) is None:
            raise RequestError("invalid", f"{provider.name} has no sign-in. Remove it, or its key.")
        await account.sign_out()
        return await self.provider(provider_id)

    async def refresh(self, provider_id: str) -> ProviderView:
        await self._catalogue.wait_for_lists([await self._provider(provider_id)], older_than=0)
        return await self.provider(provider_id)

    async def test(self, provider_id: str, model: str | None = None) -> Verdict:
        return await check_provider(
            self._catalogue, self._sample_prefix, await self._provider(provider_id), model or None
        )

    async def test_form(self, form: ProviderForm, provider_id: str | None = None) -> Verdict:
        """Tests a new provider, or a change to `provider_id`, and saves nothing."""
        provider, _, _ = await self._draft(form, provider_id)
        return await check_provider(self._catalogue, self._sample_prefix, provider, form.model)

    async def put_model(self, provider_id: str, form: ModelForm) -> None:
        """Adds a model to a provider from any source, or corrects what is known of one."""
        async with self._saved.lock:
            await self._save_model(provider_id, (await self._provider(provider_id)).full_id(form.id), form.facts())

    async def change_model(self, provider_id: str, change: ModelChange) -> None:
        """Changes some of what was typed about a model, or adds the model."""
        async with self._saved.lock:
            model = (await self._provider(provider_id)).full_id(change.id)
            typed = ModelForm.of(model, self._saved.preferences.typed.get(provider_id, {}).get(model) or ModelFacts())
            form = typed.model_copy(update=change.model_dump(exclude_unset=True))
            if (form.input_price is None) != (form.output_price is None):
                raise RequestError("invalid", "Give the price of both input and output, or of neither.")
            await self._save_model(provider_id, model, form.facts())

    async def remove_model(self, provider_id: str, model: str) -> None:
        """Forgets what was typed. A model that its provider lists stays."""
        async with self._saved.lock:
            if model not in self._saved.preferences.typed.get(provider_id, {}):
                raise NotFoundError("That model was not typed by hand.")
            await self._save_model(provider_id, model, None)

    async def star(self, ref: str, starred: bool = True) -> None:
        async with self._saved.lock:
            added = (await self._known(ref),) if starred else ()
            await self._saved.revise(lambda it: {"starred": (*(each for each in it.starred if each != ref), *added)})

    async def set_default(self, ref: str | None) -> None:
        """Sets the default model. None leaves it to Pi's settings, or else to the first provider."""
        if self._catalogue.options.default_model:
            raise ConflictError("pinned", "MOORAGE_MODEL sets the default model. Unset it to pick one here.")
        async with self._saved.lock:
            await self._saved.prefer(default=await self._known(ref) if ref else None)

    async def set_fallbacks(self, refs: Sequence[str]) -> None:
        """Sets the fallback models. One that is on the list already may stay while its provider is unusable."""
        async with self._saved.lock:
            kept = self._saved.preferences.fallbacks
            await self._saved.prefer(
                fallbacks=tuple([ref if ref in kept else await self._known(ref) for ref in dict.fromkeys(refs)])
            )

    async def set_thinking(self, level: ThinkingLevel | None) -> None:
        async with self._saved.lock:
            await self._saved.prefer(thinking=level)

    async def _known(self, ref: str) -> str:
        inventory = await self._catalogue.inventory()
        if ref not in inventory.known:
            raise RequestError("unknown_model", f"That model cannot be used. {inventory.why_unusable(ref[:200])}")
        return ref

    async def _provider(self, provider_id: str) -> Provider:
        if provider := (await self._catalogue.inventory()).providers.get(provider_id):
            return provider
        raise NotFoundError("There is no such provider.")

    async def _own(self, provider_id: str) -> SavedProvider:
        provider = await self._provider(provider_id)
        if provider.source != "settings":
            raise ConflictError("read_only", f"{provider.name} is set in {SET_IN[provider.source]}. Change it there.")
        if provider.account:
            raise ConflictError("read_only", f"{provider.name} has no address or key to change. Sign in again instead.")
        return self._saved.providers[provider_id]

    async def _draft(
        self, form: ProviderForm, provider_id: str | None
    ) -> tuple[Provider, SavedProvider, ProviderSecrets]:
        earlier = await self._own(provider_id) if provider_id else None
        saved, secrets = await asyncio.to_thread(draft, form, earlier, self._catalogue.sources.vault)
        provider_id = provider_id or await self._new_id(form, saved)
        provider = self._catalogue.sources.with_shared_key(saved.provider(provider_id, secrets))
        if provider.key is None and provider.unusable_reason:
            raise RequestError("key_needed", f"{provider.name} needs a key.")
        return provider.with_typed(self._saved.preferences.typed.get(provider_id, {})), saved, secrets

    async def _new_id(self, form: ProviderForm, saved: SavedProvider) -> str:
        """Picks a new provider's id. It may replace a provider from the environment, or one that cannot be used."""
        providers = (await self._catalogue.inventory()).providers.values()
        taken = {*BUILT_IN_PROVIDERS, *self._saved.providers, *self._catalogue.accounts.by_id} | {
            it.id for it in providers if it.source != "environment" and not it.unusable_reason
        }
        if form.id in taken:
            raise ConflictError("exists", f"There already is a provider {form.id}.")
        return form.id or free_id(saved, taken)

    async def _save(
        self, provider: Provider, saved: SavedProvider, secrets: ProviderSecrets, model: str | None
    ) -> None:
        vault = self._catalogue.sources.vault
        try:
            sealed = await asyncio.to_thread(saved.with_secrets, secrets, vault)
        except OSError as error:
            raise RequestError("bad_file", f"{vault.path} cannot be used: {error.strerror}.") from None
        await self._saved.put(provider.id, sealed)
        await self._catalogue.learned.forget_provider(provider.id)  # They may have been another account's.
        if model and provider.full_id(model) not in provider.configured_models:
            await self._save_model(provider.id, provider.full_id(model), UNKNOWN)

    async def _save_model(self, provider_id: str, model: str, facts: ModelFacts | None) -> None:
        if model not in (typed := self._saved.preferences.typed.get(provider_id, {})):
            require_fewer("too_many_models", len(typed), MAX_TYPED_MODELS, "models typed by hand", "Remove one.")

        def with_model(stored: Preferences) -> dict[str, object]:
            models = {**stored.typed.get(provider_id, {}), model: facts}
            return {"typed": {**stored.typed, provider_id: {name: known for name, known in models.items() if known}}}

        await self._saved.revise(with_model)

    def _view(self, provider: Provider, inventory: Inventory) -> ProviderView:
        assert provider.source != "built_in"
        count = sum(model.provider == provider.id for model in inventory.listed.values())
        error = self._lists.error_of(provider)
        state: ProviderState = "ready"
        problems = []
        if provider.unusable_reason:
            state, problems = "unusable", [provider.unusable_reason]
        elif error and not (error.kind == "address" and count):  # not every provider has a list
            state, problems = "failing", [error.message]
        elif provider.lists_models and self._lists.fetching(provider) and self._lists.of(provider) is None:
            state = "listing"
        elif not count:
            problems = ["It has no models. Load one, or type its id."]
        return ProviderView(
            id=provider.id,
            name=provider.name,
            preset=provider.preset.id,
            source=provider.source,
            api=provider.api,
            base_url=provider.base_url,
            key_origin=(provider.key and provider.key.origin) or None,
            account=provider.account.email if provider.account else None,
            header_names=list(provider.headers),
            state=state,
            problems=[*problems, *provider.notes],
            model_count=count,
        )
