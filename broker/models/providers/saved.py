"""Stores the providers and preferences that the person has set in /settings."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import ConflictError
from broker.models.model import Api
from broker.models.model_facts import ModelFacts
from broker.models.providers.presets import CUSTOM, PRESETS, preset_at
from broker.models.providers.provider import ApiKey, Provider
from broker.protocol.blocks import ThinkingLevel
from broker.secrets.vault import DecryptionError, Vault
from broker.store import Store
from tools.common.secret_values import literal

PROVIDERS = "provider"
PREFERENCES = "model_preferences"


class ProviderSecrets(BaseModel, frozen=True, defer_build=True):
    key: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)


class SavedProvider(BaseModel, frozen=True, defer_build=True):
    preset: str
    name: str
    api: Api
    base_url: str | None
    sealed: str | None = None
    """Its secrets, encrypted. They can be decrypted only while the address stays the same."""

    def with_secrets(self, secrets: ProviderSecrets, vault: Vault) -> "SavedProvider":
        sealed = vault.encrypt(secrets.model_dump_json(), self.purpose) if secrets.key or secrets.headers else None
        return self.model_copy(update={"sealed": sealed})

    def secrets(self, vault: Vault) -> ProviderSecrets:
        return (
            ProviderSecrets.model_validate_json(vault.decrypt(self.sealed, self.purpose))
            if self.sealed
            else ProviderSecrets()
        )

    def provider(self, provider_id: str, secrets: ProviderSecrets) -> Provider:
        preset = PRESETS.get(self.preset, CUSTOM)
        if preset is CUSTOM:
            preset = preset_at(self.base_url)
        return Provider(
            id=provider_id,
            name=self.name,
            source="settings",
            preset=preset,
            api=self.api,
            base_url=self.base_url,
            # What is typed into a page is never a command, nor a way to read the server's environment.
            key=ApiKey(literal(secrets.key), "settings") if secrets.key else None,
            headers={name: literal(value) for name, value in secrets.headers.items()},
            bearer=preset.bearer,
        )

    def decrypted(self, provider_id: str, vault: Vault) -> Provider:
        try:
            return self.provider(provider_id, self.secrets(vault))
        except DecryptionError:
            config_error = (
                f"Its key cannot be read: {vault.path} was lost or replaced. Restore it, or enter the key again."
            )
            return replace(self.provider(provider_id, ProviderSecrets()), config_error=config_error)

    @property
    def purpose(self) -> str:
        return f"provider at {self.base_url or self.preset}"


class Preferences(BaseModel, frozen=True, defer_build=True):
    default: str | None = None
    thinking: ThinkingLevel | None = None
    starred: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    typed: dict[str, dict[str, ModelFacts]] = {}
    """The models typed by hand, by provider and id."""


class SavedSettings:
    """Caches what is stored.

    A change is stored before it shows here, and replaces an attribute whole, so a thread may read.
    """

    def __init__(self, store: Store, on_change: Callable[[], None]) -> None:
        self._store = store
        self._on_change = on_change
        self.lock = asyncio.Lock()
        """Held from reading a value to saving its successor."""
        self.providers: dict[str, SavedProvider] = {}
        self.preferences = Preferences()

    async def load(self) -> None:
        async with self.lock:
            records = await self._store.records(PROVIDERS)
            self.providers = {name: SavedProvider.model_validate(record) for name, record in sorted(records.items())}
            self.preferences = Preferences.model_validate(await self._store.record(PREFERENCES, "all") or {})
            self._on_change()

    async def put(self, provider_id: str, provider: SavedProvider) -> None:
        """Stores a provider. Raises ConflictError if another machine has changed it since it was read."""
        known = self.providers.get(provider_id)

        def replacing(record: Any) -> Any:
            if self._store.projects.machine and (record and SavedProvider(**record)) != known:
                raise ConflictError("changed_elsewhere", "This provider has just been changed elsewhere. Try again.")
            return provider.model_dump(mode="json")

        await self._store.update_record(PROVIDERS, provider_id, replacing)
        self.providers = dict(sorted({**self.providers, provider_id: provider}.items()))
        self._on_change()

    async def delete(self, provider_id: str) -> None:
        await self._store.delete_record(PROVIDERS, provider_id)
        self.providers = {name: provider for name, provider in self.providers.items() if name != provider_id}
        self._on_change()
        prefix = f"{provider_id}/"
        await self.revise(
            lambda it: {
                "default": None if it.default and it.default.startswith(prefix) else it.default,
                "starred": tuple(ref for ref in it.starred if not ref.startswith(prefix)),
                "fallbacks": tuple(ref for ref in it.fallbacks if not ref.startswith(prefix)),
                "typed": {name: models for name, models in it.typed.items() if name != provider_id},
            }
        )

    async def prefer(self, **changes: object) -> None:
        await self.revise(lambda _: changes)

    async def revise(self, changes_for: Callable[[Preferences], Mapping[str, object]]) -> None:
        """Changes the preferences as they are stored, which another machine may have just changed."""

        def revised(record: Any) -> Any:
            stored = Preferences.model_validate(record or {})
            return stored.model_copy(update=changes_for(stored)).model_dump(mode="json", exclude_defaults=True)

        self.preferences = Preferences.model_validate(await self._store.update_record(PREFERENCES, "all", revised))
        self._on_change()
