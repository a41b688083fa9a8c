"""Defines the forms that /settings sends. A blank field, as in an HTML form, counts as left out."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator

from broker.models.model import ConfigurableApi
from broker.models.model_facts import Cost, ModelFacts, Rate
from broker.models.providers.pi_formats import Count, HeaderName
from tools.common.text import Text

Line = Annotated[Text, Field(min_length=1, max_length=300, pattern=r"^[^\x00-\x1f\x7f]*$")]


class SettingsForm(BaseModel, defer_build=True):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, form: Any) -> Any:
        if not isinstance(form, dict):
            return form
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in form.items()}
        return {name: value for name, value in trimmed.items() if value != ""}


class ProviderForm(SettingsForm):
    """A new provider, or a change to one. A field that is left out takes the preset's value, or stays as it is."""

    preset: Line = Field(default="custom", description="A preset's id. Ignored in a change.")
    id: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$",
        description="What comes before the slash in its models' names. Ignored in a change.",
    )
    name: Line | None = None
    api: ConfigurableApi | None = None
    base_url: Text | None = Field(default=None, max_length=2000)
    key: SecretStr | None = None
    remove_key: bool = False
    headers: dict[HeaderName, SecretStr] | None = Field(
        default=None, max_length=20, description="Replaces all headers. One with a blank value keeps the value it has."
    )
    model: Line | None = Field(default=None, description="The id of a model to test, and to add by hand on saving.")


class ModelChange(SettingsForm):
    """A change to a model.

    A field that is left out stays, and null clears it. Prices are dollars per million tokens.
    """

    id: Line
    name: Line | None = None
    context_window: Count | None = None
    max_tokens: Count | None = None
    reasoning: bool | None = None
    vision: bool | None = None
    input_price: Rate | None = None
    output_price: Rate | None = None
    cache_read_price: Rate | None = None
    cache_write_price: Rate | None = None


class ModelForm(ModelChange):
    """A model typed by hand, or corrections to a listed one. Prices are dollars per million tokens."""

    @model_validator(mode="after")
    def _both_prices(self) -> "ModelForm":
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give the price of both input and output, or of neither")
        return self

    @classmethod
    def of(cls, model: str, facts: ModelFacts) -> "ModelForm":
        prices = {f"{kind}_price": rate for kind, rate in facts.cost or () if kind != "tiers"}
        return cls(id=model, **facts.model_dump(include=set(cls.model_fields)), **prices)

    def facts(self) -> ModelFacts:
        rates = {name.removesuffix("_price"): rate for name, rate in self if name.endswith("_price")}
        cost = Cost(**rates) if any(rate is not None for rate in rates.values()) else None
        return ModelFacts(**self.model_dump(include=set(ModelFacts.model_fields)), cost=cost)
