"""Finds the scripts that a hook or a command file runs, so that trust can cover their content."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from tools.common.text import MB, human_size
from tools.errors import ToolError
from tools.files.disk import open_regular

MAX_FILES = 500
MAX_LISTED = 10_000
MAX_READ_BYTES = MB
MAX_BYTES = 200 * MB
SUFFIXES = frozenset(
    {".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".rb", ".pl", ".php", ".lua", ".go"}
    | {".ps1", ".jq", ".awk", ".exs"}
)
INTERPRETER = re.compile(
    r"(ba|z|da)?sh|source|\.|python[\d.]*|uv|uvx|node|bun|deno|tsx|ts-node|ruby|perl|php|lua|go|pwsh|elixir"
)
SHELL_WORDS = frozenset({"if", "then", "elif", "else", "while", "do", "{", "!", "exec", "env", "nohup", "time"})
RECIPES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")} | dict.fromkeys(
    ("npm", "pnpm", "yarn", "bun"), ("package.json",)
)
PROJECT = re.compile(
    r"\$\{(CLAUDE_PROJECT_DIR|PWD)(:?-[^}]{0,99})?\}|\$(CLAUDE_PROJECT_DIR|PWD)\b"
    r"|\$\((git rev-parse --show-toplevel|pwd)\)"
)
LOADS_CODE = re.compile(
    r"^[ \t]*\.[ \t].*|^.*\b(?:source|import|require|from|exec|bash|sh|python3?|node)\b.*", re.MULTILINE
)
COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
HOOKS_FOLDER = ".claude/hooks"
GENERATED = ("node_modules", "__pycache__", "venv")


def named_in(command: str) -> list[str]:
    """Returns the paths of the scripts that a command starts. A relative one starts at the workspace."""
    return [path for path, is_recipe in _named(PROJECT.sub(".", command)) if not is_recipe]


def contents(
    workspace: Path, commands: Iterable[str], readable: Callable[[Path], Path], *, of_hooks: bool = True
) -> dict[str, bytes]:
    """Reads the workspace's files that the commands may run, by relative path. Raises ValueError for too much.

    These are the scripts that they name, a hook's code in .claude/hooks, and the neighbours that any of those load.
    """
    named = [workspace / path for command in commands for path in used_by(command)]
    named += _code_in(workspace / HOOKS_FOLDER) if of_hooks else ()
    return with_neighbours(workspace, named, readable)


def used_by(command: str) -> list[str]:
    """Returns the paths of a command's scripts, and of the files of recipes that it may read."""
    return [path for path, _ in _named(PROJECT.sub(".", command))]


def with_neighbours(workspace: Path, scripts: Iterable[Path], readable: Callable[[Path], Path]) -> dict[str, bytes]:
    """Reads those scripts that are in the workspace, and the neighbours that they load. Raises ValueError."""
    due = [Path(os.path.normpath(path)) for path in scripts]
    found: dict[str, bytes] = {}
    while due:
        if not (path := due.pop()).is_relative_to(workspace) or (name := str(path.relative_to(workspace))) in found:
            continue
        with suppress(OSError, ToolError):
            found[name] = _read(workspace, readable(path))
            due += _loaded_by(path, found[name])
        if len(found) > MAX_FILES:
            raise ValueError(f"it would run more than {MAX_FILES} scripts")
    return found


def _named(command: str, depth: int = 0) -> Iterator[tuple[str, bool]]:
    """Yields each script's path, and whether it is only a file of recipes that a program such as `make` may read."""
    folder = ""
    for words in _simple_commands(command):
        if words[0] == "cd":
            folder = os.path.join(folder, *words[1:2])
            continue
        yield from ((os.path.join(folder, name), True) for name in RECIPES.get(words[0], ()))
        is_interpreted = False
        for before, word in zip(["", *words], words, strict=False):
            if is_interpreted and re.fullmatch(r"-\w*c", before) and depth < 2:
                yield from _named(word, depth + 1)
            elif INTERPRETER.fullmatch(PurePath(word).name or word):
                is_interpreted = True
            elif not word.startswith("-") and (
                ("/" in word and not before) or (is_interpreted and _looks_like_a_script(word))
            ):
                yield os.path.normpath(os.path.join(folder, word)), False
                break


def _looks_like_a_script(word: str) -> bool:
    return PurePath(word).suffix in SUFFIXES or bool(re.fullmatch(r"[\w./~-]*/[\w.-]+", word))


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Yields the words of each command in a line of shell, without assignments, keywords and redirections."""
    lexer = shlex.shlex(COMMENT.sub("", command).replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n`")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = command.split()
    words: list[str] = []
    for before, token in zip(["", *tokens], [*tokens, ";"], strict=True):
        if token and not token.strip("();|&\n`"):
            yield from [words] if words else []
            words = []
        elif any(re.fullmatch("[&|]*[<>][<>&|]*", each) for each in (before, token)):
            continue
        elif words or not (token in SHELL_WORDS or re.match(r"\w+=", token)):
            words.append(token)


def _code_in(top: Path) -> Iterator[Path]:
    for folder, inner, names in islice(os.walk(top), MAX_FILES):
        inner[:] = [name for name in inner if name not in GENERATED and not name.startswith(".")]
        paths = (Path(folder, name) for name in names[:MAX_LISTED])
        yield from (path for path in paths if path.suffix in SUFFIXES or (not path.suffix and os.access(path, os.X_OK)))


def _loaded_by(script: Path, content: bytes) -> list[Path]:
    """Returns the scripts in the same folder that it names on a line that imports or starts something."""
    lines = " ".join(LOADS_CODE.findall(content.decode(errors="replace"))) if script.name != "package.json" else ""
    if not (words := set(re.findall(r"[\w-]+", lines))):
        return []
    with os.scandir(script.parent) as entries:
        neighbours = [Path(entry.path) for entry in islice(entries, MAX_LISTED)]
    return [path for path in neighbours if path.suffix in SUFFIXES and path.stem in words]


def _read(workspace: Path, location: Path) -> bytes:
    if not location.is_relative_to(workspace):  # Its content is not the repository's, and may be private.
        return f"[A link to {location}]".encode(errors="replace")
    with open_regular(location) as file:
        data = file.read(MAX_READ_BYTES + 1)
        if len(data) > MAX_READ_BYTES:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ValueError(f"{location.name} is larger than {human_size(MAX_BYTES)}")
            digest = hashlib.sha256(data)
            while block := file.read(MAX_READ_BYTES):
                digest.update(block)
            return f"[A large file, with the SHA-256 {digest.hexdigest()}]".encode()
    if location.name == "package.json":  # A new dependency or version changes no command.
        with suppress(ValueError, AttributeError, RecursionError):
            return json.dumps({"scripts": json.loads(data).get("scripts")}, indent=2).encode()
    return data
