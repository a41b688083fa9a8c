"""Finds every program that a shell command may start, for the patterns that forbid a command or watch for one.

`shell_parts` gives up on what it cannot be sure of, which suits a rule that allows. This looks everywhere: in
substitutions, in loops, and behind programs such as `sudo` and `bash -c`. It sees into no variable or script.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from tools.common.shell_parts import parse

MAX_DEPTH = 3
MAX_LEADING_WORDS = 20
"""How far behind a program such as `sudo` the one that it starts is looked for."""
STARTERS = re.compile(r"sudo|doas|env|command|builtin|exec|time|timeout|nice|nohup|setsid|stdbuf|xargs|watch|find")
SHELLS = re.compile(r"(ba|z|da|k)?sh|eval")
GIT_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree")
SEPARATORS = re.compile(r"[;&|\n`()]")
LEAD = re.compile(r"""^\s*((\w+=("[^"]*"|'[^']*'|\S*)|if|then|else|do|while|[{!])\s+)*""")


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
    root = parse(command.encode(errors="replace"))
    found = [_words(LEAD.sub("", piece)) for piece in SEPARATORS.split(command)] if root.has_error else []
    waiting = [root]
    while waiting:
        node = waiting.pop()
        waiting += node.named_children
        if node.type == "command":
            pieces = (*node.children_by_field_name("name"), *node.children_by_field_name("argument"))
            found.append([_unquoted(each.text) for each in pieces])
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            is_output = any(">" in child.type for child in node.children)
            (runs.outputs if is_output else runs.inputs).append(_unquoted(target.text))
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


def _unquoted(word: bytes | None) -> str:
    return " ".join(_words((word or b"").decode(errors="replace")))


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
