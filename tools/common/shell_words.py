"""Reads a shell command, as long as it is one program with literal arguments and nothing more."""

import re

STAR = "\1"
"""Stands for an unquoted `*`, which a quoted one must not be taken for."""

PIECE = re.compile(
    r"""(?P<gap>[ \t]+)
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\$`]|\\[^\n]|\$(?=["|)]))*+)"
    | \\(?P<escaped>[^\n])
    | (?P<bare>[^ \t\n'"\\$`;&|<>()]+)""",
    re.VERBOSE,
)
ASSIGNMENT = re.compile(r"\w+(\[|\+?=)")


def simple_words(command: str) -> list[str] | None:
    """Returns a command's words, unquoted. None if it chains, substitutes, redirects, assigns or has a comment."""
    command = command.strip(" \t\n")
    if not command or "\0" in command or STAR in command or ASSIGNMENT.match(command):
        return None
    words: list[list[str]] = [[]]
    position = 0
    while position < len(command):
        piece = PIECE.match(command, position)
        # In a comment, a quote is no quote, and the line after it would run.
        if piece is None or (piece[0].startswith("#") and not words[-1]):
            return None
        position = piece.end()
        if piece["gap"]:
            words.append([])
        elif piece["bare"]:
            words[-1].append(piece["bare"].replace("*", STAR))
        elif piece["double"]:
            words[-1].append(re.sub(r'\\([\\"$`])', r"\1", piece["double"]))
        else:
            words[-1].append(piece["single"] or piece["escaped"] or "")
    return ["".join(word) for word in words]
