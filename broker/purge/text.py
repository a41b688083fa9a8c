"""Finds and replaces the text to purge, in each form that it may have taken."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from broker.errors import RequestError
from broker.protocol.events.purge import MARK
from tools.common.masking import SHORTEST_SECRET, Masker, mask_cut_parts
from tools.common.text import valid

LONGEST = 10_000
COLOURS = r"(?:\x1b\[[0-9;:]*[mK])*"
FENCE = re.compile(r"(</?untrusted_[a-z_]{1,20}>)")


def checked(text: str) -> str:
    """Returns a text without what selecting or pasting adds. Raises RequestError if it cannot be purged."""
    text = valid(text).replace("\r\n", "\n").strip().strip("\ufeff\u200b")
    if len(text) < SHORTEST_SECRET:
        raise RequestError("invalid", f"text: Give at least {SHORTEST_SECRET} characters. Fewer occur all over.")
    if len(text) > LONGEST:
        raise RequestError("invalid", f"text: Give at most {LONGEST:,} characters at a time.")
    if re.fullmatch(rf"({re.escape(MARK)}\**)+", text):
        raise RequestError("invalid", f"text: {MARK} only stands where a text has been purged.")
    return text


class PurgedText(Masker):
    """Masks one text: as it is, encoded, with other line ends, cut short, or with a terminal's colours inside."""

    def __init__(self, text: str) -> None:
        super().__init__({"": text})
        self.text = text
        forms = {*self.spellings.values(), text.replace("\n", "\r\n"), " ".join(text.split())}
        self.forms = sorted((form for form in forms if len(form) >= SHORTEST_SECRET), key=len, reverse=True)
        hints = (*self.forms, text[:SHORTEST_SECRET], text[-SHORTEST_SECRET:], "\x1b")
        self._hints = {json.dumps(each, ensure_ascii=False)[1:-1] for each in hints}

    def is_in_json(self, data: str) -> bool:
        """Says whether a JSON document holds the text. A damaged one counts as plain text."""
        if not any(hint in data for hint in self._hints):  # Most are not worth parsing.
            return False
        try:
            value = json.loads(data)
        except ValueError:
            value = data
        return bool(self.mask_json(value) != value)

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        if "\x1b" in text:
            return self._coloured.finditer(text)
        return self._plain.finditer(text) if any(form in text for form in self.forms) else iter(())

    def mask(self, text: str) -> str:
        # The fences stay whatever is purged, or the model would take a stranger's text for the person's.
        pieces = FENCE.split(text)
        pieces[::2] = map(self._mask, pieces[::2])
        return "".join(pieces)

    def _mask(self, text: str) -> str:
        if found := next(self.matches(text), None):
            text = found.re.sub(MARK, text)
        return mask_cut_parts(text, self.text, MARK) if "…" in text else text

    @cached_property
    def _plain(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.forms)))

    @cached_property
    def _coloured(self) -> re.Pattern[str]:
        return re.compile(f"{COLOURS.join(map(re.escape, self.text))}|{self._plain.pattern}")
