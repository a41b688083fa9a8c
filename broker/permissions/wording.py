"""Tells whether a note for the memory says only what the person has just said."""

import re

SEPARATORS = re.compile(r"""[\s.,;:!?"'`’“”()]+""")
ENDING = re.compile(r"(?<=\w\w\w)(ing|ed|es|e|s)$")
FRAMING = "the a an user person they their s is are has have be to of in for and with use prefer like want"
"""Words that turn a remark into a note, and can give no order by themselves."""
NEGATIONS = "no not t dont never avoid without stop instead"
"""Words without which a note could say the opposite of the message. `t` is what is left of `don't`."""


def is_within(note: str, message: str) -> bool:
    """Says whether a note has only words of the message, and all of its negations."""
    words, said = _stems(note) - _stems(FRAMING), _stems(message)
    return bool(words) and said & _stems(NEGATIONS) <= words <= said


def _stems(text: str) -> set[str]:
    return {ENDING.sub("", word) for word in SEPARATORS.split(text.casefold()) if word.strip("-")}
