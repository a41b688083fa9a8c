"""Defines the formats of `models.json`, `auth.json` and `settings.json`.

Fields that Moorage doesn't use are ignored.
"""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from broker.models.model_facts import Cost, ModelFacts, Rate, Tokens
from broker.protocol.blocks import ThinkingLevel


def _unambiguous(count: object) -> object:
    if isinstance(count, float | str) and re.fullmatch(r"\s*\d{1,3}\.\d+\s*", str(count)):
        raise ValueError("should be a whole number without separators, such as 128000")
    return count


def header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]{1,200}", name, re.ASCII):
        raise ValueError("is not a valid header name")
    return name


Count = Annotated[Tokens, BeforeValidator(_unambiguous)]
HeaderName = Annotated[str, AfterValidator(header_name)]


class FileEntry(BaseModel, defer_build=True):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, entry: Any) -> Any:
        """Reads `baseURL` and `base_url` as `baseUrl`, so that they are not silently ignored. Drops null values."""
        if not isinstance(entry, dict):
            return entry
        names = {name.replace("_", ""): to_camel(name) for name in cls.model_fields}
        return {names.get(re.sub("[_ -]", "", key).lower(), key): it for key, it in entry.items() if it is not None}


class Rates(FileEntry):
    input: Rate | None = None
    output: Rate | None = None
    cache_read: Rate | None = None
    cache_write: Rate | None = None

    def cost(self) -> Cost:
        return Cost(**self.model_dump(include=set(Rates.model_fields)))


class CostTier(Rates):
    input_tokens_above: Count


class CostEntry(Rates):
    tiers: list[CostTier] | None = None

    def cost(self) -> Cost:
        tiers = None if self.tiers is None else {tier.input_tokens_above: tier.cost() for tier in self.tiers}
        return super().cost().model_copy(update={"tiers": tiers})


class Override(FileEntry):
    name: str | None = None
    reasoning: bool | None = None
    input: list[str] | None = None
    context_window: Count | None = None
    max_tokens: Count | None = None
    cost: CostEntry | None = None
    thinking_level_map: dict[ThinkingLevel, str | None] | None = None
    sampling_params: dict[str, Any] | None = None
    sampling_params_by_thinking_level: dict[ThinkingLevel, dict[str, Any]] | None = None
    compat: dict[str, Any] = {}
    headers: dict[HeaderName, str] = Field(default={}, repr=False)

    def facts(self) -> ModelFacts:
        sampling = {"sampling_params", "sampling_params_by_thinking_level"}
        return ModelFacts(
            name=self.name or None,
            reasoning=self.reasoning,
            vision=None if self.input is None else "image" in map(str.lower, self.input),
            context_window=self.context_window,
            max_tokens=self.max_tokens,
            cost=self.cost.cost() if self.cost else None,
            thinking_levels=self.thinking_level_map,
            compat=self.compat | self.model_dump(include=sampling, by_alias=True, exclude_none=True),
        )


class ModelEntry(Override):
    id: str = Field(min_length=1)
    api: str | None = None
    base_url: str | None = None


def _bare_id(model: object) -> object:
    return {"id": model} if isinstance(model, str) else model


class ProviderEntry(FileEntry):
    name: str | None = None
    api: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    auth_header: bool | None = None
    oauth: str | None = None
    headers: dict[HeaderName, str] = Field(default={}, repr=False)
    compat: dict[str, Any] = {}
    models: list[Annotated[ModelEntry, BeforeValidator(_bare_id)]] = []
    model_overrides: dict[str, Override] = {}


class ModelsFile(FileEntry):
    providers: dict[str, Any] = Field(repr=False)
    """Each is checked by itself, so that one that Moorage cannot use leaves the others working."""


class Login(FileEntry):
    type: Literal["api_key", "oauth"]
    key: str | None = Field(default=None, repr=False)
    env: dict[str, str] = Field(default={}, repr=False)


class PiSettings(FileEntry):
    default_provider: str | None = None
    default_model: str | None = None
    default_thinking_level: ThinkingLevel | None = None
    model_thinking_levels: dict[str, ThinkingLevel] = {}
    enabled_models: list[str] = []

    @property
    def default(self) -> str | None:
        if self.default_provider and self.default_model:
            return f"{self.default_provider}/{self.default_model}"
        return self.default_model
