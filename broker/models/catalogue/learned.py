"""Remembers the limits that providers have stated when they refused a request, and applies them to models."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce

from pydantic import BaseModel

from broker.models.adapters.levels import levels_of
from broker.models.exchange import ModelError
from broker.models.model import Model
from broker.models.refusals import Limit, read_refusal
from tools.base.service import Records

RECORDS = "learned_limits"
MAX_PER_MODEL = 30


class LearnedLimit(BaseModel, frozen=True, defer_build=True):
    limit: Limit
    value: int | str
    until: datetime
    model: str
    """Describes the model as it was configured. A limit lapses when the person or the provider changes that."""


class LearnedLimits:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._limits: dict[str, list[LearnedLimit]] = {}
        self._saving = asyncio.Lock()

    async def load(self) -> None:
        stored = await self._records.records(RECORDS)
        self._limits = {ref: list(map(LearnedLimit.model_validate, limits)) for ref, limits in stored.items()}

    def apply(self, configured: Model) -> Model:
        return reduce(_apply, self._current(configured), configured)

    async def learn(self, configured: Model, asked: Model, error: ModelError) -> bool:
        """Keeps the limit that a refusal of `asked` states. Returns whether the next request will differ from it."""
        if error.kind in ("signature", "unusable") or not (found := read_refusal(error.detail)):
            return False
        rule, value = found
        if (rule.limit, configured.server) == ("context_window", "ollama"):
            return False  # It names the window that Moorage asked for, which may be small only while memory is short.
        learned = LearnedLimit(
            limit=rule.limit, value=value, until=datetime.now(UTC) + rule.lasts, model=_describe(configured)
        )
        current = self._current(configured)
        # Two limit fields could otherwise take turns for ever.
        is_repeat = any((each.limit, each.value) == (rule.limit, value) for each in current)
        if not is_repeat and _apply(self.apply(configured), learned) != self.apply(configured):
            await self._save(configured.ref, [*current, learned][-MAX_PER_MODEL:])
        # It may be known already, from another session's refusal.
        now = self.apply(configured)
        return _apply(now, learned) == now and _apply(asked, learned) != asked

    async def forget_window(self, configured: Model) -> bool:
        """Forgets a learned context window, and returns whether there was one."""
        current = self._current(configured)
        others = [each for each in current if each.limit != "context_window"]
        if others != current:
            await self._save(configured.ref, others)
        return others != current

    async def forget_provider(self, provider: str) -> None:
        for ref in [ref for ref in self._limits if ref.startswith(f"{provider}/")]:
            await self._save(ref, [])

    def _current(self, configured: Model) -> list[LearnedLimit]:
        limits, now = self._limits.get(configured.ref, ()), datetime.now(UTC)
        return [each for each in limits if each.until > now and each.model == _describe(configured)]

    async def _save(self, ref: str, limits: list[LearnedLimit]) -> None:
        self._limits[ref] = limits
        async with self._saving:
            if latest := self._limits[ref]:
                await self._records.put_record(RECORDS, ref, [each.model_dump(mode="json") for each in latest])
            else:
                await self._records.delete_record(RECORDS, ref)


def _describe(model: Model) -> str:
    return f"{model.api} {model.context_window} {model.max_tokens} {model.vision} {model.reasoning}"


def _apply(model: Model, learned: LearnedLimit) -> Model:
    match learned.limit, learned.value:
        case "max_tokens", int(tokens):
            return replace(model, max_tokens=min(model.max_tokens, tokens))
        case "context_window", int(tokens) if tokens < model.context_window:
            return replace(model, context_window=tokens, max_tokens=min(model.max_tokens, max(tokens // 4, 1)))
        case "max_pictures", 0:
            return replace(model, vision=False)
        case "max_pictures", int(count):
            return replace(model, max_pictures=min(model.max_pictures, count))
        case "omit_field", str(name):
            return replace(model, omitted_fields=model.omitted_fields | {name})
        case "limit_field", str(name):
            return replace(model, compat={**model.compat, "maxTokensField": name})
        case "refused_effort", str(effort):
            refused: dict[str, None] = {
                level: None for level, name in levels_of(model).items() if effort in (level, name)
            }
            return replace(model, thinking_levels={**model.thinking_levels, **refused})
        case "no_thinking", _:
            return replace(model, reasoning=False)
    return model
