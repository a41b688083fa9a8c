"""Merges the providers of all sources. /settings wins, then the home's file, Pi's files and the environment."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from broker.models.options import ModelOptions
from broker.models.providers.file_providers import home_providers, pi_providers
from broker.models.providers.pi_formats import Login, PiSettings
from broker.models.providers.presets import ALL_PRESETS, CHAT, CUSTOM, PRESETS, Preset
from broker.models.providers.provider import SET_IN, ApiKey, Provider, Source
from broker.models.providers.saved import SavedSettings
from broker.models.providers.urls import normalize_url
from broker.secrets.vault import Vault
from tools.common.json_file import JsonFile, Stamp, explain, stamp_of
from tools.common.secret_values import literal, variables_in

# A header may well mention these, but they are no secrets, and a shell needs them.
ORDINARY_VARIABLES = {"HOME", "USER", "LOGNAME", "HOSTNAME", "PATH", "PWD", "SHELL", "LANG", "TMPDIR"}


class ProviderSources:
    def __init__(self, options: ModelOptions, saved: SavedSettings) -> None:
        self._options = options
        self._saved = saved
        self.vault = Vault(options.key_folder or options.home, options.secrets_key)
        self._vault_stamp: Stamp = None
        self.home_file: JsonFile[dict[str, Provider]] = JsonFile(options.home / "models.json", home_providers, {})
        self._pi_file: JsonFile[dict[str, Provider]] = JsonFile(options.pi_dir / "models.json", pi_providers, {})
        self._logins: JsonFile[dict[str, Any]] = JsonFile(options.pi_dir / "auth.json", dict, {})
        self.pi_settings = JsonFile(options.pi_dir / "settings.json", PiSettings.model_validate, PiSettings())
        self._files: list[JsonFile[Any]] = [self.home_file, self._pi_file, self._logins, self.pi_settings]

    def changed(self) -> bool:
        return any(file.changed() for file in self._files) or stamp_of(self.vault.path) != self._vault_stamp

    @property
    def problems(self) -> list[str]:
        return [file.problem for file in self._files if file.problem]

    def read(self, signed_in: Mapping[str, Provider]) -> dict[str, Provider]:
        """Reads all providers, in the order in which one is picked for the default."""
        for file in self._files:
            file.read()
        self._vault_stamp = stamp_of(self.vault.path)
        providers = {
            name: self.with_shared_key(it.decrypted(name, self.vault)) for name, it in self._saved.providers.items()
        } | dict(signed_in)
        for name in self._names():
            other = self._outside_settings(name)
            if name not in providers:
                providers[name] = other
            elif name in self.home_file.content or name in self._pi_file.content:
                note = f"It takes the place of the provider of the same id in {SET_IN[other.source]}."
                providers[name] = replace(providers[name], notes=(note,))
        typed = self._saved.preferences.typed
        return {name: provider.with_typed(typed.get(name, {})) for name, provider in providers.items()}

    def with_shared_key(self, saved: Provider) -> Provider:
        """Gives a provider from /settings that has no key the one that is set elsewhere for the same address."""
        if saved.key is None:
            other = self._outside_settings(saved.preset.id)
            if other.key and other.base_url == saved.base_url:
                return replace(saved, key=other.key, environment=other.environment, bearer=other.bearer)
            if saved.api == "litellm" and saved.base_url:
                # Left without one, litellm would send that address a key that it finds in the environment.
                return replace(saved, key=ApiKey("none", ""))
        return saved

    def key_variables(self) -> frozenset[str]:
        values = [login.get("key") for login in self._logins.content.values() if isinstance(login, dict)]
        for provider in (*self.home_file.content.values(), *self._pi_file.content.values()):
            values += [provider.key and provider.key.value, *provider.headers.values()]
            values += [value for model in provider.configured_models.values() for value in model.headers.values()]
        named = {name for value in values if isinstance(value, str) for name in variables_in(value)}
        return frozenset(named - ORDINARY_VARIABLES).union(*(preset.key_variables for preset in ALL_PRESETS))

    def _names(self) -> list[str]:
        defaults = (self._options.default_model, self.pi_settings.content.default)
        asked_for = [ref.partition("/")[0] for ref in defaults if ref]
        # Where two presets share a variable, its key goes to the second only if that one is asked for.
        by_variable = {name: preset.id for preset in reversed(ALL_PRESETS) for name in preset.key_variables}
        keyed = {preset for name, preset in by_variable.items() if self._variable(name)} - {"litellm"}
        proxy = ["litellm"] if self._options.litellm_url else []
        presets = [
            preset.id for preset in ALL_PRESETS if preset.id in keyed or (preset.id in asked_for and preset.family)
        ]
        names = [*self.home_file.content, *self._pi_file.content, *self._logins.content, *proxy, *presets]
        return list(dict.fromkeys(names))

    def _outside_settings(self, name: str) -> Provider:
        own, from_pi = self.home_file.content.get(name), self._pi_file.content.get(name)
        preset = PRESETS.get(name, CUSTOM)
        provider = own or from_pi or _from_preset(name, preset, "pi" if name in self._logins.content else "environment")
        provider = replace(provider, environment=self._options.environment)
        if name == "litellm" and self._options.litellm_url:
            base_url = normalize_url(self._options.litellm_url, CHAT, add_version=True)
            provider = replace(provider, base_url=base_url, api=CHAT, has_fixed_models=False, config_error=None)
            if self._options.litellm_key:
                return replace(provider, key=ApiKey(literal(self._options.litellm_key), "LITELLM_KEY"))
        if own and (own.key or (from_pi and from_pi.base_url != own.base_url)):
            return provider if own.key else self._with_environment_key(provider, preset)
        return self._with_login(provider, preset)

    def _with_login(self, provider: Provider, preset: Preset) -> Provider:
        """Adds the key. As in Pi, auth.json comes first, then its models.json, then the environment."""
        login_error = None
        if provider.id in self._logins.content:
            try:
                login = Login.model_validate(self._logins.content[provider.id])
            except ValidationError as error:
                login_error = f"In Pi's auth.json: {explain(error)}."
            else:
                if login.type == "oauth":
                    login_error = "Pi signs in to it with OAuth, which Moorage doesn't do. Add an API key in /settings."
                elif login.key:
                    environment: Mapping[str, str] = ChainMap(login.env, dict(self._options.environment))
                    provider = replace(provider, key=ApiKey(login.key, "Pi's auth.json"), environment=environment)
        if provider.key is None:
            provider = self._with_environment_key(provider, preset)
        if provider.base_url is None and preset.url_variables:
            provider = _with_environment_url(provider, preset)
        if login_error and provider.key:
            return replace(provider, notes=(*provider.notes, "Pi's login for it cannot be used; its API key is."))
        return replace(provider, config_error=login_error) if login_error else provider

    def _with_environment_key(self, provider: Provider, preset: Preset) -> Provider:
        name = next((name for name in preset.key_variables if self._variable(name)), None)
        if name is None:
            return provider
        provider = replace(
            provider, key=ApiKey(f"${name}", name), bearer=provider.bearer or name.endswith("AUTH_TOKEN")
        )
        return _with_environment_url(provider, preset) if provider.has_preset_url else provider

    def _variable(self, name: str) -> str:
        return self._options.environment.get(name, "").strip()


def _from_preset(name: str, preset: Preset, source: Source) -> Provider:
    provider = Provider(name, preset.name, source, preset, preset.api, preset.base_url, bearer=preset.bearer)
    if preset is CUSTOM:
        return replace(provider, name=name, config_error="Moorage doesn't know its address. Add it in /settings.")
    if preset.id == "litellm":
        return replace(provider, config_error="Its address is missing. Set LITELLM_URL.")
    return provider


def _with_environment_url(provider: Provider, preset: Preset) -> Provider:
    for name in preset.url_variables:
        if address := provider.environment.get(name, "").strip():
            try:
                return replace(provider, base_url=normalize_url(address, provider.api))
            except ValueError as error:
                return replace(provider, config_error=f"{name} {error}.")
    return provider
