"""Lists and reads the files in a skill's folder. Links that lead out of it are never followed."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tools.common.text import MB, human_size, valid
from tools.skills.document import FILE_NAME
from tools.skills.errors import SkillError
from tools.skills.scan import Skill, read_bytes

MAX_FILES = 1000
MAX_BYTES = 20 * MB
MAX_DEPTH = 16
IGNORED_NAMES = frozenset({".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules", "Thumbs.db"})
TOO_LARGE = f"A skill can have {MAX_FILES:,} files and {human_size(MAX_BYTES)} in all."


@dataclass(frozen=True)
class BundledFile:
    data: bytes
    executable: bool = False


def tag(data: bytes) -> str:
    """Returns a short hash of the content, to detect changes made elsewhere."""
    return hashlib.sha256(data).hexdigest()[:16]


def parts_of(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    is_plain = path.isprintable() and valid(path) == path and "\\" not in path and not path.startswith("/")
    if not is_plain or not parts or ".." in parts or len(parts) > MAX_DEPTH:
        raise SkillError(f"{path[:200]!r} is not a path inside the skill's folder.")
    return parts


def locate(skill: Skill, path: str) -> Path:
    """Returns the real path of a file other than the SKILL.md, whether or not it exists."""
    location = Path(os.path.realpath(os.path.join(skill.real_folder, *parts_of(path))))
    if skill.is_command or Path(skill.real_folder) not in location.parents:
        raise SkillError(f"{path[:200]!r} leads out of the skill's folder.")
    if location.relative_to(skill.real_folder).parts[0].lower() == FILE_NAME.lower():
        raise SkillError(f"{FILE_NAME} is the skill itself, not one of its other files.")
    return location


def sizes(skill: Skill) -> dict[str, int]:
    """Returns the sizes of the files other than the SKILL.md, by path. It stops at one more than `MAX_FILES`."""
    found: dict[str, int] = {}
    for path in _walk(skill.real_folder):
        try:
            location = locate(skill, path)
        except SkillError:
            continue
        if location.is_file():
            found[path] = location.stat().st_size
        if len(found) > MAX_FILES:
            break
    return dict(sorted(found.items()))


def contents(skill: Skill) -> dict[str, BundledFile]:
    others = sizes(skill)
    if len(others) >= MAX_FILES or sum(others.values()) + skill.size > MAX_BYTES:
        raise SkillError(TOO_LARGE)
    locations = {FILE_NAME: Path(skill.path)} | {path: locate(skill, path) for path in others}
    return {
        path: BundledFile(read_bytes(at, MAX_BYTES), bool(at.stat().st_mode & 0o100)) for path, at in locations.items()
    }


def _walk(root: str) -> Iterator[str]:
    for _, (folder, folders, files) in zip(range(MAX_FILES), os.walk(root), strict=False):
        folders[:] = sorted(set(folders) - IGNORED_NAMES)
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in sorted(set(files) - IGNORED_NAMES))
