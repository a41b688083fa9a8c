"""How people name models: `provider/id`, and the patterns of Pi's `enabledModels`."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import cast, get_args

from broker.blocks import ThinkingLevel
from broker.models.model import Model

DATED = re.compile(r"-\d{8}$")


def split_level(text: str) -> tuple[str, ThinkingLevel | None]:
    """`id:high` names a thinking level; in `qwen:8b` the colon is part of the id."""
    name, colon, level = text.rpartition(":")
    return (name, cast(ThinkingLevel, level)) if colon and level in get_args(ThinkingLevel) else (text, None)


def named(text: str, models: Iterable[Model]) -> list[Model]:
    """The model with this `provider/id`, or else those with this id, in any case."""
    text = text.lower()
    found = [model for model in models if text in (model.ref.lower(), model.id.lower())]
    return [model for model in found if model.ref.lower() == text] or found


def matching(pattern: str, listed: Sequence[Model]) -> list[Model]:
    """A glob gives all that it matches. Any other text gives the best model with that in its id or name."""
    pattern = pattern.lower()
    if re.search(r"[*?\[]", pattern):
        return [model for model in listed if any(_glob(pattern, name.lower()) for name in (model.ref, model.id))]
    provider, _, rest = pattern.partition("/")
    found = _containing(rest, [model for model in listed if rest and model.provider.lower() == provider])
    if not (found := found or _containing(pattern, listed)):
        return []
    best = max(found, key=lambda model: (not DATED.search(model.id), model.id.lower()))
    return [model for model in found if model.id == best.id]


def _containing(text: str, models: Iterable[Model]) -> list[Model]:
    return [model for model in models if text in model.id.lower() or text in model.name.lower()]


def _glob(pattern: str, name: str) -> bool:
    """As in a shell: `{a,b}` is a choice, and `*` stops at a slash where `**` doesn't."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(_glob(before + option + after, name) for option in choice[1].split(","))
    return fnmatchcase(name, pattern) and ("**" in pattern or name.count("/") == pattern.count("/"))
