"""Tells whether a note for the memory says only what the person has just said."""

import re

SEPARATORS = re.compile(r"""[\s.,;:!?"'`’“”()]+""")
ENDING = re.compile(r"(?<=\w\w\w)(ing|ed|es|e|s)$")
FRAMING = "the a an user person they their s is are has have be to of in for and with use prefer like want"
"""Words that turn a remark into a note, and can give no order by themselves."""


def is_within(note: str, message: str) -> bool:
    words = _stems(note) - _stems(FRAMING)
    return bool(words) and words <= _stems(message)


def _stems(text: str) -> set[str]:
    return {ENDING.sub("", word) for word in SEPARATORS.split(text.casefold()) if word.strip("-")}
