"""Defines what /settings shows. None of it holds a key or a header's value."""

from typing import Literal

from pydantic import BaseModel, Field

from broker.models.exchange import ModelErrorKind
from broker.models.model import Api, Price
from broker.models.providers.presets import Kind
from broker.models.providers.provider import Source
from broker.models.settings.forms import ModelForm
from broker.protocol.blocks import ThinkingLevel

ProviderState = Literal["ready", "listing", "failing", "unusable"]


class PresetView(BaseModel, frozen=True, defer_build=True):
    id: str
    name: str
    kind: Kind = Field(description="`hosted` needs a key; `cloud` can use the machine's own credentials.")
    api: Api
    base_url: str | None
    key_variable: str | None
    needs_address: bool
    needs_model: bool = Field(description="Whether it has no models until one is typed by hand.")


class ProviderView(BaseModel, frozen=True, defer_build=True):
    id: str
    name: str
    preset: str
    source: Source = Field(description="Only a provider from `settings` can be changed or removed.")
    api: Api
    base_url: str | None
    key_origin: str | None = Field(description="`settings`, or the variable or file that holds its key.")
    account: str | None = Field(description="The email of its ChatGPT account, or null if it has no sign-in.")
    header_names: list[str]
    state: ProviderState = Field(
        description="`listing`: its models are being fetched. `failing`: that failed; the known ones stay on offer."
    )
    problems: list[str]
    model_count: int


class ModelView(BaseModel, frozen=True, defer_build=True):
    ref: str = Field(description="`provider/id`, as a session's `model` takes it.")
    provider: str
    id: str = Field(description="The provider's own name for it.")
    name: str
    context_window: int
    window_advice: str = Field(description="How to get a larger window, if a self-hosted server runs the model.")
    max_tokens: int
    reasoning: bool
    vision: bool
    price: Price | None = Field(description="Dollars per million tokens; null when unknown.")
    on_plan: bool = Field(description="Whether a ChatGPT plan pays for it. Its price is then null.")
    default: bool
    starred: bool
    scoped: bool
    typed: ModelForm | None = Field(description="What the person has typed about it.")


class Overview(BaseModel, frozen=True, defer_build=True):
    providers: list[ProviderView]
    problems: list[str] = Field(description="Problems that concern no single provider, such as a broken file.")
    model: str | None = Field(description="The model that a new session gets, as `provider/id`.")
    model_pinned: bool = Field(description="Whether `MOORAGE_MODEL` sets it, so that it cannot be picked here.")
    fallback_models: list[str] = Field(description="Those that take over, in order, when a provider cannot answer.")
    thinking: ThinkingLevel | None = Field(description="The level picked here.")
    effective_thinking: ThinkingLevel | None = Field(description="The level that a new session gets; it may be Pi's.")


class Verdict(BaseModel, frozen=True, defer_build=True):
    """The outcome of a test."""

    ok: bool
    cause: ModelErrorKind | None = Field(
        default=None, description="A wrong `key`; a wrong `address`, or no `connection`; no such `model`; and others."
    )
    message: str
    model: str | None = Field(default=None, description="The id of the model that was asked.")
    models: list[str] = Field(default=[], description="The ids that the provider lists.")


class LocalServer(BaseModel, frozen=True, defer_build=True):
    preset: str
    name: str
    base_url: str
    models: list[str]
    needs_key: bool
    added_as: str | None = Field(description="The id of the provider that already has this address.")
