"""The ignore rules that bear on a workspace besides its own `.gitignore` files. It blocks.

They are read as text, because running git on the person's repository would obey that repository's configuration.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

READ_BYTES = 200_000


def excludes(workspace: Path) -> bytes:
    """The rules of the repository around the workspace, reworded to start at the workspace."""
    folders = [workspace, *workspace.parents]
    top = next((place for place, folder in enumerate(folders) if os.path.lexists(folder / ".git")), None)
    if top is None:
        return b""
    sources = [(folders[top], ".git/info/exclude"), *((folder, ".gitignore") for folder in folders[top:0:-1])]
    rules = []
    for folder, name in sources:
        for line in _lines(folder / name):
            sign = "!" if line.startswith("!") else ""
            for rule in _from_within(line.removeprefix(sign), workspace.relative_to(folder).parts):
                if rule:
                    rules.append(f"{sign}{rule}\n")
                elif not sign:  # The repository ignores the workspace itself, so its rules are not meant for it.
                    return b""
    return os.fsencode("".join(rules))


def rule_for_folder(path: str) -> bytes:
    """No rule can hold a line break, so any character stands in for it."""
    return os.fsencode("/" + re.sub(r"[][*?\\]", r"\\\g<0>", path).replace("\n", "?") + "/\n")


def _lines(path: Path) -> list[str]:
    try:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            whole_lines = (file.read(READ_BYTES) + b"\n")[:READ_BYTES].split(b"\n")[:-1]
    except OSError:
        return []
    lines = (os.fsdecode(line).removeprefix("\ufeff").rstrip() for line in whole_lines)
    return [line for line in lines if line.strip("!/") and not line.startswith("#")]


def _from_within(pattern: str, way: tuple[str, ...]) -> Iterator[str]:
    """What is left of a pattern after going down these folders. Empty for one that matches a folder on the way."""
    bare = pattern.rstrip("/")
    parts = bare.lstrip("/").split("/") if "/" in bare else ["**", bare]
    places = {0}
    for name in way:
        for at, part in enumerate(parts):
            if at in places and part == "**":
                places.add(at + 1)
        matched = {at for at in places if at < len(parts) and fnmatchcase(name, parts[at])}
        places = {at if parts[at] == "**" else at + 1 for at in matched}
        if len(parts) in places or (parts[-1] == "**" and len(parts) - 1 in places):
            yield ""
            return
    yield from (f"/{'/'.join(parts[at:])}{pattern[len(bare) :]}" for at in sorted(places))
