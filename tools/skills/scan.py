"""Finds the skills below a folder, within limits. It runs before every turn, so an unchanged file is not read again."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

from tools.common import text_file
from tools.common.text import valid
from tools.errors import ToolError
from tools.files.disk import open_regular, path_errors
from tools.skills.call_patterns import CallPattern
from tools.skills.commands import parse_command
from tools.skills.document import FILE_NAME, SkillDocument, decode, error, parse
from tools.skills.errors import SkillError

Source = Literal["user", "workspace", "shared", "builtin"]
PathResolver = Callable[[Path], Path]
"""Returns where a path really leads. For a session, it raises ToolError if the sandbox hides that."""

SETTLED_SECONDS = 2  # Until then, a second change might leave a file's size and times as they are.
FOLDERS_PER_FILE = 5
MIN_FOLDERS = 1000
MAX_NOTES = 20


@dataclass(frozen=True)
class ScanLimits:
    max_files: int = 1000
    parse_byte_budget: int = 20_000_000
    file_max_bytes: int = 240_000
    max_depth: int = 8
    directory_entry_limit: int = 1000


@dataclass(frozen=True)
class Skill:
    source: Source
    path: str
    """The path of its SKILL.md, with links not followed."""
    real_folder: str
    size: int
    document: SkillDocument
    """The parsed SKILL.md. Its body is empty unless the skill came from `SkillLibrary.read`."""
    disabled: bool = False
    is_command: bool = False
    """Whether it is a command file, such as `.claude/commands/NAME.md`, which has no folder of its own."""

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def folder(self) -> Path:
        return Path(self.path).parent

    @property
    def patterns(self) -> list[CallPattern] | None:
        written = self.document.allowed_tools
        return None if written is None else [CallPattern.parse(self.with_folder(each)) for each in written]

    def with_folder(self, text: str) -> str:
        """Fills in Claude Code's and Pi's names for the skill's own folder."""
        return text.replace("${CLAUDE_SKILL_DIR}", self.real_folder).replace("{baseDir}", self.real_folder)


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def read_bytes(path: Path, limit: int, locate: PathResolver = real_path) -> bytes:
    """Reads a regular file. Raises ToolError if it cannot, or if the file is over the limit."""
    with path_errors(path.name), open_regular(locate(path)) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise SkillError(f"{path.name} is over {limit:,} bytes.")
    return data


def read_document(file: Path, limit: int, folder_name: str, locate: PathResolver = real_path) -> SkillDocument:
    try:
        return parse(decode(read_bytes(file, limit, locate)), folder_name)
    except ToolError as failure:
        return SkillDocument(folder_name, problems=(error(str(failure)),))


def read_command(file: Path, limit: int, name: str, locate: PathResolver = real_path) -> SkillDocument:
    try:
        return parse_command(text_file.decode(read_bytes(file, limit, locate)), name)
    except UnicodeError:
        return SkillDocument(name, problems=(error(f"{file.name} is not UTF-8 text. Save it as UTF-8."),))
    except ToolError as failure:
        return SkillDocument(name, problems=(error(str(failure)),))


def markdown_files(root: Path, limit: int) -> tuple[list[Path], list[str]]:
    """Returns up to `limit` Markdown files below a folder, and notes on what was left unsearched."""
    scan = Scan(ScanLimits())
    found = list(islice(scan.markdown_files(root), limit + 1))
    return found[:limit], [*scan.notes, *([f"Only its first {limit:,} files are read."] * (len(found) > limit))]


@lru_cache(maxsize=4096)
def _header(path: str, limit: int, command: str | None, _stamp: tuple[float, ...]) -> SkillDocument:
    file = Path(path)
    document = read_command(file, limit, command) if command else read_document(file, limit, file.parent.name)
    return replace(document, body="")


class Scan:
    """One pass over several folders, which share the limits."""

    def __init__(self, limits: ScanLimits) -> None:
        self.notes: list[str] = []
        """Which limits were reached, and which folders could not be read."""
        self.cut_short = False
        self._limits = limits
        self._seen: set[str] = set()
        self._files = 0
        self._bytes = 0

    def skills(self, source: Source, root: Path) -> Iterator[Skill]:
        """Yields the skills below a folder, level by level, so that a limit drops the deepest first."""
        level = [(str(root), os.path.realpath(root))] if os.path.isdir(root) else []
        folders_left = max(MIN_FOLDERS, FOLDERS_PER_FILE * self._limits.max_files)
        for depth in range(self._limits.max_depth + 1):
            below = []
            for folder, real in level:
                if self.cut_short:
                    return
                if real in self._seen:  # A loop of links, or a second way to the same skill.
                    continue
                self._seen.add(real)
                if depth and (skill := self._skill(source, f"{folder}/{FILE_NAME}", real)):
                    yield skill
                    continue
                entries = self._entries(folder)
                if file := next((each.path for each in entries if each.name.lower() == FILE_NAME.lower()), None):
                    if not depth:
                        self._note(f"{file} is not loaded. Move it into a folder of its own.")
                    elif skill := self._skill(source, file, real):
                        yield skill
                        continue
                below += [(each.path, _real(each, real)) for each in entries if _may_hold_skills(each)]
                if len(below) > folders_left:
                    self._note(f"{root} has too many folders to search them all.")
                    del below[folders_left:]
            level, folders_left = below, folders_left - len(below)
        if level:
            self._note(f"Folders more than {self._limits.max_depth} deep in {root} were not searched.")

    def commands(self, source: Source, root: Path) -> Iterator[Skill]:
        """Yields the command files below a folder. `git/push.md` has the name `git:push`."""
        for file in self.markdown_files(root):
            name = valid(":".join(file.relative_to(root).with_suffix("").parts))
            if command := self._skill(source, str(file), os.path.realpath(file.parent), name):
                yield command

    def markdown_files(self, root: Path) -> Iterator[Path]:
        folders = [root] if os.path.isdir(root) else []
        for folder in islice(folders, MIN_FOLDERS):  # The list grows meanwhile.
            if self.cut_short or (real := os.path.realpath(folder)) in self._seen:
                continue
            self._seen.add(real)
            for entry in self._entries(str(folder)):
                if _may_hold_skills(entry):
                    folders.append(Path(entry.path))
                elif entry.name.lower().endswith(".md") and not entry.name.startswith("."):
                    yield Path(entry.path)
        if len(folders) > MIN_FOLDERS:
            self._note(f"{root} has too many folders to search them all.")

    def _skill(self, source: Source, path: str, real_folder: str, command: str | None = None) -> Skill | None:
        try:
            status = os.lstat(path)
        except OSError:
            return None
        if stat.S_ISLNK(status.st_mode):
            with suppress(OSError):  # A broken link is listed, with the reason why it cannot be read.
                status = os.stat(path)
        if not self._has_room_for(status.st_size):
            return None
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        is_settled = abs(time.time() - status.st_ctime) > SETTLED_SECONDS
        document = (_header if is_settled else _header.__wrapped__)(path, self._limits.file_max_bytes, command, stamp)
        return Skill(source, path, real_folder, status.st_size, document, is_command=bool(command))

    def _has_room_for(self, size: int) -> bool:
        limits = self._limits
        self._files += 1
        self._bytes += size if size <= limits.file_max_bytes else 0
        if self._files > limits.max_files or self._bytes > limits.parse_byte_budget:
            too_many = self._files > limits.max_files
            limit = f"{limits.max_files:,} skills" if too_many else f"{limits.parse_byte_budget:,} bytes of skills"
            if not self.cut_short:
                self.notes.append(f"The search stopped at its limit of {limit}. The rest are not loaded.")
            self.cut_short = True
        return not self.cut_short

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        limit = self._limits.directory_entry_limit
        try:
            with os.scandir(folder) as listing:
                entries = sorted(islice(listing, limit + 1), key=lambda entry: entry.name)
        except OSError as error:
            self._note(f"{folder} cannot be read: {error.strerror}.")
            return []
        if len(entries) > limit:
            self._note(f"Only {limit:,} entries of {folder} were searched.")
        return entries[:limit]

    def _note(self, note: str) -> None:
        if note not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(note)


def _may_hold_skills(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # A link to itself.
        return not entry.name.startswith(".") and entry.name not in ("node_modules", "__MACOSX") and entry.is_dir()
    return False


def _real(entry: os.DirEntry[str], real_parent: str) -> str:
    return os.path.realpath(entry) if entry.is_symlink() else os.path.join(real_parent, entry.name)
