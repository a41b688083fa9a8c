"""Which files Git would ignore, with or without a repository."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tools.files.disk import open_regular
from tools.files.globs import Glob
from tools.result import ToolError
from tools.text import KB

IGNORE_FILE_BYTES = 200 * KB
TRAILING_SPACES = re.compile(r"(?<![\\ ]) ++$|(?<=\\ ) ++$")


@dataclass(frozen=True)
class Rule:
    depth: int
    """How many parts the path of its folder has."""
    glob: Glob
    ignores: bool


@dataclass(frozen=True)
class Ignores:
    """The rules in force in one folder, the strongest first."""

    rules: tuple[Rule, ...] = ()

    @classmethod
    def above(cls, root: Path, workspace: Path) -> "Ignores":
        """Those from the repository's top, or else the workspace, down to `root`. Who names a folder wants it seen."""
        line = [root, *root.parents]
        top = next((folder for folder in line if is_repository(folder)), workspace if workspace in line else root)
        ignores = cls()
        for folder in reversed(line[: line.index(top)]):
            ignores = ignores.entering(folder.parent)
            if ignores.covers(folder.parts, True):
                return cls()
        return ignores

    def entering(self, folder: Path) -> "Ignores":
        outer = read_rules(folder, ".git/info/exclude") if is_repository(folder) else self.rules
        return Ignores(read_rules(folder, ".gitignore") + outer)

    def covers(self, parts: tuple[str, ...], is_folder: bool) -> bool:
        for rule in self.rules:
            if rule.glob.matches(parts[rule.depth :], is_folder):
                return rule.ignores
        return False


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def read_rules(folder: Path, name: str) -> tuple[Rule, ...]:
    try:
        with open_regular(folder / name) as file:
            text = file.read(IGNORE_FILE_BYTES).decode("utf-8-sig", "surrogateescape")
    except (OSError, ToolError):
        return ()
    patterns = (TRAILING_SPACES.sub("", line.removesuffix("\r")) for line in reversed(text.split("\n")))
    return tuple(
        Rule(len(folder.parts), Glob(pattern.removeprefix("!")), not pattern.startswith("!"))
        for pattern in patterns
        if pattern and not pattern.startswith("#")
    )
