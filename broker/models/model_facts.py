"""Holds what one source says about a model. litellm's list, the provider and the person each know a part."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from broker.models.model import Price, PriceTier
from broker.models.self_hosted import ServerKind
from tools.common.text import JsonObject, Text

Rate = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]
Tokens = Annotated[int, Field(gt=0, le=1_000_000_000)]


class Cost(BaseModel, frozen=True, defer_build=True):
    """Dollars per million tokens. A cache rate that is left out is the input's."""

    input: Rate | None = None
    output: Rate | None = None
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    tiers: "dict[int, Cost] | None" = Field(default=None, description="The rates above a prompt of so many tokens.")

    def price(self) -> Price | None:
        if self.input is None or self.output is None:
            return None
        tiers = sorted((self.tiers or {}).items())
        return Price(
            input=self.input,
            output=self.output,
            cache_read=self.input if self.cache_read is None else self.cache_read,
            cache_write=self.input if self.cache_write is None else self.cache_write,
            tiers=tuple(PriceTier(above, price) for above, cost in tiers if (price := cost.price())),
        )


class ModelFacts(BaseModel, frozen=True, defer_build=True):
    name: Text | None = None
    context_window: Tokens | None = None
    max_tokens: Tokens | None = None
    reasoning: bool | None = None
    vision: bool | None = None
    cost: Cost | None = None
    thinking_levels: dict[str, str | None] | None = None
    compat: JsonObject | None = None
    server: ServerKind | Literal["other"] | None = None
    window_limit: Tokens | None = None
    """The largest window that a self-hosted server takes, whatever the person has entered."""
    trained_window: Tokens | None = None

    def overridden_by(self, better: "ModelFacts | None") -> "ModelFacts":
        """Returns these facts with each field that `better` states replaced."""
        if better is None:
            return self
        update = _stated(better)
        if self.cost and better.cost:
            # Rates that start from another input price cannot borrow this one's discounts and tiers.
            same_base = better.cost.input in (None, self.cost.input)
            base = self.cost if same_base else Cost(output=self.cost.output)
            update["cost"] = base.model_copy(update=_stated(better.cost))
        for name in ("thinking_levels", "compat"):
            if name in update:
                update[name] = (getattr(self, name) or {}) | update[name]
        return self.model_copy(update=update)


def _stated(model: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in model if value is not None}


UNKNOWN = ModelFacts()
FREE = ModelFacts(cost=Cost(input=0, output=0))


def tokens(*candidates: object) -> int | None:
    """Returns the first plausible token count. Providers send an unknown one as null, 0 or -1."""
    return next((int(count) for count in candidates if isinstance(count, int | float) and 1 <= count <= 1e9), None)


def per_million(rate: object) -> float | None:
    """Converts dollars per token to dollars per million.

    Returns None for a negative rate, which means that it varies.
    """
    try:
        dollars = round(float(str(rate)) * 1e6, 9)
    except ValueError:
        return None
    return dollars if 0 <= dollars <= 1e6 else None
