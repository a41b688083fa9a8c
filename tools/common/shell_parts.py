"""Splits a pipe or a list of shell commands into its parts, with tree-sitter's grammar for bash.

That grammar does not always agree with bash: it can join two lines into one command. So each part is read a second
time by `simple_words`, and all text between the parts must be an operator or blank. Anything else has no parts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from tools.common.shell_words import PIECE, simple_words

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARACTERS = 10_000
PIECE_BYTES, READS_PER_PIECE, SPARE_READS = 1024, 20, 2000
GROUPS = ("program", "list", "pipeline", "redirected_statement")
QUIET = rb"(?:[ \t]+2>(?:&1|[ \t]*/dev/null))?[ \t]*"
"""The only redirections that a part may have. They write no file."""
BETWEEN = re.compile(QUIET + rb"(?P<operator>&&|\|\||\||;|\n)[ \t\n]*")
AFTER = re.compile(QUIET + rb";?")
EXPANDS = re.compile(r"[*?\[]|\A[^{]*\{(?>.*?(?:,|\.\.)).*\}", re.DOTALL)
KEYWORDS = frozenset({"time", "coproc", "!", "{", "}", "[[", "do", "done", "then", "else", "elif", "fi", "esac"})


@dataclass(frozen=True)
class Part:
    """One program with its arguments."""

    text: str
    words: tuple[str, ...]
    patterns: tuple[str, ...]
    """The words that the shell expands into any number of others, such as `*.py` and `{a,b}`."""
    reads_a_pipe: bool


def parts_of(command: str) -> list[Part] | None:
    """Returns the parts of a command, or None if it does more than join programs with literal arguments."""
    if len(command) > MAX_CHARACTERS:
        return None
    source = command.strip(" \t\n").encode(errors="replace")
    root, is_sound = parse(source)
    if not is_sound:
        return None
    parts: list[Part] = []
    end = 0
    for node in _commands(root):
        joint = BETWEEN.fullmatch(source, end, node.start_byte)
        text = source[node.start_byte : node.end_byte].decode(errors="replace")
        words = simple_words(text)
        if not (joint if parts else node.start_byte == 0) or words is None or words[0] in KEYWORDS:
            return None
        patterns = tuple(word for word, bare in zip(words, _unquoted(text), strict=True) if EXPANDS.search(bare))
        parts.append(Part(text, tuple(words), patterns, reads_a_pipe=bool(joint and joint["operator"] == b"|")))
        end = node.end_byte
    return parts if parts and AFTER.fullmatch(source, end) else None


def parse(source: bytes) -> tuple["Node", bool]:
    """Returns the syntax tree, and whether it is whole and free of errors. Take a node's text from `source`."""
    from tree_sitter import Parser

    # Some errors make the parser read the rest again at each character, so the text ends for it after so many reads.
    reads_left = SPARE_READS + READS_PER_PIECE * len(source) // PIECE_BYTES

    def read(start: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[start : start + PIECE_BYTES] if reads_left >= 0 else b""

    root = Parser(_bash()).parse(read).root_node
    return root, reads_left >= 0 and not root.has_error


def _commands(root: "Node") -> Iterator["Node"]:
    """Yields the simple commands that lie in nothing but pipes and lists, in order."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "command":
            yield node
        elif node.type in GROUPS:
            waiting += reversed(node.children)


def _unquoted(text: str) -> list[str]:
    """Returns what is outside quotes in each word."""
    words = [""]
    for piece in PIECE.finditer(text.strip(" \t\n")):
        if piece["gap"]:
            words.append("")
        else:
            words[-1] += piece["bare"] or ""
    return words


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
