"""Recognises text that looks like a key or a password, and hides it."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from tools.common.masking import PLACEHOLDER, SHORTEST_SECRET, Masker, mask_cut_parts

HIDDEN = "[hidden]"

PREFIXED = {
    "Anthropic key": r"sk-ant-[\w-]{20,}",
    "OpenRouter key": r"sk-or-[\w-]{20,}",
    "API key": r"(?:sk-|gsk_|xai-|pplx-|csk-|nvapi-|tvly-|fc-|r8_|fw_)(?=[\w-]{0,80}[A-Za-z0-9]{20})[\w-]{20,}",
    "GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "GitLab token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    "AWS key": r"A[KS]IA[A-Z0-9]{16}\b",
    "Google key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{30,}",
    "Slack token": r"x(?:ox[a-z]|app)-[0-9][\w-]{15,}|hooks\.slack\.com/services/[\w/]{30,}",
    "Discord webhook": r"discord(?:app)?\.com/api/webhooks/[0-9]+/[\w-]{30,}",
    "Telegram token": r"[0-9]{8,10}:AA[\w-]{30,}",
    "Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    "Webhook secret": r"whsec_[A-Za-z0-9+/=]{24,}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{30,}",
    "Package registry token": r"npm_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{40,}|dckr_pat_[\w-]{20,}",
    "SendGrid key": r"SG\.[\w-]{20,}\.[\w-]{30,}",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "JSON Web Token": r"eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}
"""Keys that are known by their own form."""
# A key may follow an escape, such as `\n` in JSON or `%3D` in an address.
START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
# Without its last line, as in an output that was cut, it takes all that follows.
PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=(?s:.){0,200}?[A-Za-z0-9+/]{24})"
    r"(?s:.{0,9000}?-----END [A-Z ]{1,40}-----|.{0,9000})"
)
IN_CONTEXT = {
    "Password in an address": r"://[^\s/:@]{0,100}:(?P<value>[^\s/@\"'<>]{4,200})@",
    "Authorization header": r"(?i:bearer|authorization\W{1,4}(?:basic|token)) (?P<value>[\w.~+/=-]{16,})",
    "Password or key": (
        r"(?i:passw(?:or)?d|passphrase|_pass|_pwd|secret|token|credential|_key|-key|(?:api|access|account|secret)key)"
        r"""(?:\\?["'])?(?:[ \t]{0,8}(?:=>|:=|[=:])[ \t]{0,8}| is )(?P<quote>\\?["'`])?"""
        r"""(?P<value>[^\s"'`\\,;&<>(){}\[\]]{8,500}+)(?![(\[])"""
    ),
}
"""Values that are known by what stands before them."""
STAND_IN = re.compile(
    r"(?i)^\$[a-z_{(]+\}?$|^[{\[]|^(?:\.{1,2}|~)/|^/[a-z]{3,4}/|^https?:|^your[_-]|^(?:pass|password|postgres)$"
    r"|xxxx|\*\*\*|\.\.\.|placeholder"
)
COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
WORDS = re.compile(r"[A-Za-z_.:/=*|-]+|[0-9_.:-]+|(?:_*[A-Za-z][a-z_]+[0-9]{0,3}\.)+[A-Za-z_]+[0-9]{0,3}")


class Key(NamedTuple):
    kind: str
    value: str


def keys_in(text: str) -> Iterator[Key]:
    """Yields what looks like a key. A value may come twice, with its most exact kind first."""
    private, prefixed, in_context = _patterns()
    text = COLOUR.sub("", text)  # A colour may start in the middle of a key.
    text = PLACEHOLDER.sub("[]", text)
    yield from (Key("Private key", found[0]) for found in private.finditer(text))
    kinds = list(PREFIXED)
    yield from (Key(kinds[(found.lastindex or 1) - 1], found[0]) for found in prefixed.finditer(text))
    for kind, pattern in in_context.items():
        yield from (Key(kind, found["value"].rstrip(".")) for found in pattern.finditer(text) if _is_a_value(found))


def keys_in_json(value: Any, name: str = "") -> Iterator[Key]:
    """Yields the keys in every string of a JSON value. A field's name counts as what stands before its text."""
    if isinstance(value, str):
        yield from keys_in(f'{name}="{value}"' if name and " " not in value else value)
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from keys_in_json(item, field)
    elif isinstance(value, list):
        for item in value:
            yield from keys_in_json(item)


class KeyMasker(Masker):
    """Masks the named secrets, whatever looks like a key, and the `known` keys even where nothing gives them away."""

    def __init__(self, named: Masker, known: Collection[str]) -> None:
        super().__init__({})
        self._named = named
        self._known = frozenset(known)

    def __bool__(self) -> bool:
        return True

    def mask(self, text: str) -> str:
        text = self._named.mask(COLOUR.sub("", text))
        for value in sorted(self._known | {key.value for key in keys_in(text)}, key=len, reverse=True):
            if len(value) < SHORTEST_SECRET:  # A password in an address, which may be a common word elsewhere.
                text = text.replace(f":{value}@", f":{HIDDEN}@")
                continue
            text = text.replace(value, HIDDEN)
            if "…" in text:
                text = mask_cut_parts(text, value, HIDDEN)
        return text


def _is_a_value(found: re.Match[str]) -> bool:
    """Tells a value from a placeholder, and from code such as `token = self.token`."""
    value, start = found["value"].rstrip("."), found.string[found.start() : found.start("value")]
    if not value or STAND_IN.search(value):
        return False
    if start.startswith("://") or not WORDS.fullmatch(value):
        return True
    is_literal = bool(found.groupdict().get("quote")) or (start.isupper() and " " not in start)
    is_random = len(value) >= 20 and value.isalpha() and sum(map(str.isupper, value)) * 3 > len(value)
    return is_random or (is_literal and "pass" in start.lower() and "password" not in value.lower())


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str], dict[str, re.Pattern[str]]]:
    prefixed = "|".join(f"({pattern})" for pattern in PREFIXED.values())
    in_context = {kind: re.compile(pattern) for kind, pattern in IN_CONTEXT.items()}
    return re.compile(PRIVATE_KEY), re.compile(f"{START}(?:{prefixed})", re.ASCII), in_context
