"""Replaces named secrets by placeholders, such as `[secret:NAME]` or `[secret:NAME:base64]`."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tools.common.masked_stream import MaskedStream
from tools.common.spellings import spellings

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
PLACEHOLDER = re.compile(rf"\[secret:(?P<name>{NAME})(?::[a-z0-9-]{{1,12}})?\]")
SHORTEST_SECRET = 8
"""A shorter value would be found all over ordinary text."""
CUT_AFTER = ("…", " …", " […", "\n[…")
CUT_BEFORE = ("…", "… ", "…] ", "…]\n")


def placeholder(name: str, label: str = "") -> str:
    return f"[secret:{name}:{label}]" if label else f"[secret:{name}]"


class Masker:
    """Masks a fixed set of secrets. It is false if there are none."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)
        forms = [(placeholder(name, label), it) for name in values for label, it in spellings(values[name]).items()]
        self.spellings = dict(sorted(forms, key=lambda pair: -len(pair[1])))
        """What each placeholder stands for, the longest first."""

    def __bool__(self) -> bool:
        return bool(self._values)

    @cached_property
    def replacements(self) -> list[tuple[bytes, bytes]]:
        """What a `MaskedStream` needs."""
        return [(spelling.encode(), mark.encode()) for mark, spelling in self.spellings.items()]

    def stream(self) -> MaskedStream:
        return MaskedStream(self.replacements)

    def mask(self, text: str) -> str:
        if len(text) < SHORTEST_SECRET:
            return text
        for mark, spelling in self.spellings.items():
            text = text.replace(spelling, mark)
        if "…" in text:
            for name, value in self._values.items():
                text = mask_cut_parts(text, value, placeholder(name, "part"))
        return text

    def mask_json(self, value: Any) -> Any:
        """Masks every string in a JSON value, keys included."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask_json(key): self.mask_json(item) for key, item in value.items()}
        return [self.mask_json(item) for item in value] if isinstance(value, list | tuple) else value

    def names_in(self, text: str) -> list[str]:
        """Returns the secrets whose placeholders a text holds."""
        return [name for name in dict.fromkeys(PLACEHOLDER.findall(text)) if name in self._values]

    def unmask(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self.spellings.get(found[0], found[0]), text)


NO_SECRETS = Masker({})


def mask_cut_parts(text: str, value: str, mark: str) -> str:
    """Masks what is left of a value at the place where a long text was shortened."""
    text = _mask_starts(text, value, mark, CUT_AFTER)
    if value[-SHORTEST_SECRET:] not in text:
        return text
    return _mask_starts(text[::-1], value[::-1], mark[::-1], tuple(cut[::-1] for cut in CUT_BEFORE))[::-1]


def _mask_starts(text: str, value: str, mark: str, cuts: tuple[str, ...]) -> str:
    pieces, done, position = [], 0, 0
    while (start := text.find(value[:SHORTEST_SECRET], position)) >= 0:
        position = start + len(os.path.commonprefix([value, text[start : start + len(value)]]))  # noqa: RUF071
        if text.startswith(cuts, position):
            pieces += [text[done:start], mark]
            done = position
    return "".join([*pieces, text[done:]])
