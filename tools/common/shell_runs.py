"""Finds every program that a shell command may start, for the patterns that forbid a command or watch for one.

`shell_parts` gives up on what it cannot be sure of, which suits a rule that allows. This looks everywhere: in
substitutions, in loops, and behind programs such as `sudo` and `bash -c`. It sees into no variable or script.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from tools.common.shell_parts import parse

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_DEPTH = 3
MAX_LEADING_WORDS = 20
"""How far behind a program such as `sudo` the one that it starts is looked for."""
MAX_NESTING, NESTED_WORD_BYTES = 8, 200
"""A word holds the text of all commands inside it, so past that nesting only its start is read."""
STARTERS = re.compile(r"sudo|doas|env|command|builtin|exec|time|timeout|nice|nohup|setsid|stdbuf|xargs|watch|find")
SHELLS = re.compile(r"(ba|z|da|k)?sh|eval")
GIT_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree")
SEPARATORS = re.compile(r"[;&|\n`()]")
LEAD = re.compile(r"""^\s*((\w+=("[^"]*"|'[^']*'|\S*)|if|then|else|do|while|[{!])\s+)*""")
QUOTED = r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\""""
QUOTING = re.compile(QUOTED, re.DOTALL)
WORD = re.compile(rf"""(?:[^ \t\r\n'"\\]+|{QUOTED})+|(?P<unclosed>['"\\])""", re.DOTALL)


@dataclass
class Runs:
    programs: list[list[str]] = field(default_factory=list)
    """Each with its arguments, unquoted."""
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """This and `inputs` are the files of its redirections."""


@lru_cache(maxsize=8)  # A command is held against one pattern after another.
def runs_of(command: str) -> Runs:
    runs = Runs()
    _collect(command, runs, 0)
    return runs


def may_run(command: str, pattern: str) -> bool:
    """Says whether a command, or any program in it, matches a pattern such as `git push:*` or `curl * | sh`."""
    glob = " ".join(_words(re.sub(r":\*$", " *", pattern))).replace("[", "[[]").replace("?", "[?]")
    texts = (" ".join(command.split()), *map(" ".join, runs_of(command).programs))
    return any(fnmatchcase(text, glob) or fnmatchcase(text, glob.removesuffix(" *")) for text in texts)


def _collect(command: str, runs: Runs, depth: int) -> None:
    def word(node: "Node", nesting: int) -> str:
        end = node.end_byte if nesting < MAX_NESTING else min(node.end_byte, node.start_byte + NESTED_WORD_BYTES)
        return " ".join(_words(source[node.start_byte : end].decode(errors="replace")))

    root, is_sound = parse(source := command.encode(errors="replace"))
    found = [] if is_sound else [_words(LEAD.sub("", piece)) for piece in SEPARATORS.split(command)]
    waiting = [(root, 0)]
    while waiting:
        node, nesting = waiting.pop()
        waiting += [(child, nesting + node.type.endswith("_substitution")) for child in node.named_children]
        if node.type == "command":
            pieces = (*node.children_by_field_name("name"), *node.children_by_field_name("argument"))
            found.append([word(each, nesting) for each in pieces])
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            is_output = any(">" in child.type for child in node.children)
            (runs.outputs if is_output else runs.inputs).append(word(target, nesting))
    for words in (form for each in found if each for form in _forms(each)):
        runs.programs.append(words)
        if SHELLS.fullmatch(words[0]) and depth < MAX_DEPTH:
            _collect(" ".join(word for word in words[1:] if not word.startswith("-")), runs, depth + 1)


def _forms(words: Sequence[str]) -> Iterator[list[str]]:
    """Yields a program as it is written, and then it and any that it may start, in their plainest form."""
    if "/" in words[0]:
        yield list(words)
    starts_another = STARTERS.fullmatch(os.path.basename(words[0])) and words[1:2] != ["-v"]
    for start in range(min(len(words), MAX_LEADING_WORDS) if starts_another else 1):
        name, rest = os.path.basename(words[start]), list(words[start + 1 :])
        yield [name, *rest]
        while name == "git" and rest and rest[0].startswith("-") and len(words) - len(rest) < MAX_LEADING_WORDS:
            rest = rest[2 if rest[0] in GIT_OPTIONS else 1 :]
            yield [name, *rest]


def _words(text: str) -> list[str]:
    """Splits a text as `shlex.split` does, which takes quadratic time for a long word."""
    words = []
    for found in WORD.finditer(text):
        if found["unclosed"]:
            return text.split()
        words.append(QUOTING.sub(_unquoted, found[0]))
    return words


def _unquoted(found: re.Match[str]) -> str:
    return found[1] or found[2] or re.sub(r'\\(["\\])', r"\1", found[3] or "")
