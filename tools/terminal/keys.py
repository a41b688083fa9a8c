"""Turns chords such as `ctrl+c` into tmux's names for keys. tmux then sends what the program expects for each."""

import re

from tools.errors import ToolError

MODIFIERS = {"ctrl": "C-", "control": "C-", "alt": "M-", "meta": "M-", "option": "M-", "shift": "S-"}
ARROWS = ("Up", "Down", "Left", "Right")
NAMES = {
    **{name.lower(): name for name in ("Enter", "Tab", "Escape", "Space", "Home", "End", *ARROWS)},
    **{f"arrow{name.lower()}": name for name in ARROWS},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
    "return": "Enter",
    "esc": "Escape",
    "backspace": "BSpace",
    "delete": "DC",
    "insert": "IC",
    "pageup": "PPage",
    "pagedown": "NPage",
}
CHORD = re.compile(rf"((?:(?:{'|'.join(MODIFIERS)})[+-])*)(.+)", re.IGNORECASE | re.ASCII)
WITH_CONTROL = re.compile(r"[a-z@\[\\\]^_]|Space|Home|End|Up|Down|Left|Right|[DI]C|[PN]Page|F\d+")
ADVICE = "Use chords such as ctrl+c, alt+f, enter, escape, tab, up or f5, with spaces between them. Put text in text."


def parse_keys(chords: str) -> list[str]:
    """Returns tmux's names for chords. Raises ToolError for one that tmux would type out as text."""
    return [_parse(chord) for chord in chords.split()]


def _parse(chord: str) -> str:
    match = CHORD.fullmatch(chord)
    assert match
    modifiers = {MODIFIERS[word.lower()] for word in re.findall(r"\w+", match[1])}
    key = NAMES.get(match[2].lower()) or (match[2] if re.fullmatch("[!-~]", match[2]) else "")
    if "S-" in modifiers and (key == "Tab" or len(key) == 1):
        key, modifiers = "BTab" if key == "Tab" else key.upper(), modifiers - {"S-"}
    if "C-" in modifiers and len(key) == 1:
        key = key.lower()
    is_unsendable = modifiers & {"C-", "S-"} and (
        not WITH_CONTROL.fullmatch(key) or ("S-" in modifiers and key == "Space")
    )
    if not key or is_unsendable:
        raise ToolError(f"A terminal has no key {chord[:40]!r}. {ADVICE}")
    return "".join(sorted(modifiers)) + key
