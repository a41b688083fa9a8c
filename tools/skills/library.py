"""Finds all the skills that a workspace has, from every source, and decides which one a name means."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from tools.files import disk
from tools.files.work_tree import folders_up_to, repository_of
from tools.skills.errors import SkillNotFoundError
from tools.skills.scan import PathResolver, Scan, ScanLimits, Skill, Source, read_command, read_document, real_path

BUILT_IN = Path(__file__).with_name("builtin")
WORKSPACE_FOLDERS = (".agents/skills", ".pi/skills", ".claude/skills", ".codex/skills", ".opencode/skills")
WORKSPACE_COMMANDS = (".claude/commands", ".opencode/command", ".opencode/commands", ".pi/prompts")
HOME_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".config/opencode/skills")
HOME_COMMANDS = (".claude/commands", ".codex/prompts", ".config/opencode/command", ".config/opencode/commands")


@dataclass(frozen=True)
class SkillOptions:
    user_dir: Path | None = None
    """By default, `skills` in the home."""
    shared_dirs: tuple[Path, ...] = ()
    limits: ScanLimits = field(default_factory=ScanLimits)
    command_dirs: tuple[Path, ...] = ()


@dataclass(frozen=True)
class SkillIndex:
    """The skills that one scan has found."""

    all: list[Skill]
    """The skills in order of precedence."""
    notes: list[str]
    cut_short: bool

    @cached_property
    def all_by_name(self) -> dict[str, list[Skill]]:
        """Returns the skills of each name, the winner first.

        A disabled skill gives way to the next one. An invalid skill does not, so that its error is seen.
        """
        ranked = sorted(self.all, key=lambda skill: (skill.name, skill.disabled))
        return {name: list(skills) for name, skills in groupby(ranked, key=lambda skill: skill.name)}

    @cached_property
    def by_name(self) -> dict[str, Skill]:
        return {name: skills[0] for name, skills in self.all_by_name.items()}

    def named(self, name: str) -> Skill | None:
        """Returns what `/name` means. A command in a subfolder also answers to its file's name, if no other does."""
        short = [skill for full, skill in self.by_name.items() if full.lower().endswith(f":{name.lower()}")]
        return self.by_name.get(name) or self.by_name.get(name.lower()) or (short[0] if len(short) == 1 else None)

    def find(self, source: Source, name: str, folder: str | None = None) -> Skill:
        """Returns a skill, or raises SkillNotFoundError. `folder` tells apart two of one name in one source."""
        for skill in self.all:
            if (skill.source, skill.name) == (source, name) and folder in (None, os.path.dirname(skill.path)):
                return skill
        raise SkillNotFoundError(f"There is no {source} skill named {name[:80]!r}.")


class SkillLibrary:
    def __init__(
        self, home: Path, options: SkillOptions, original_of: Callable[[Path], Path | None] | None = None
    ) -> None:
        """`original_of` returns the checkout that a workspace is a worktree of, if it is one."""
        self._original_of = original_of
        self.command_dirs = options.command_dirs
        self.user_dir = options.user_dir or home / "skills"
        self.shared_dirs = options.shared_dirs
        self.records = home / "skill-records"
        self.limits = options.limits
        self.lock = threading.RLock()
        """Hold it from reading a skill until changing it."""
        self._disabled = self.records / "disabled"

    def index(self, workspace: Path) -> SkillIndex:
        scan = Scan(self.limits)
        skills = [
            *scan.skills("user", self.user_dir),
            *self._of_workspace(workspace, scan),
            *(skill for folder in self.shared_dirs for skill in scan.skills("shared", folder)),
            *(command for folder in self.command_dirs for command in scan.commands("shared", folder)),
            *Scan(ScanLimits()).skills("builtin", BUILT_IN),  # No other source can crowd these out.
        ]
        return self._index(skills, scan)

    def editable(self) -> SkillIndex:
        """Returns an index of only the person's own skills."""
        scan = Scan(self.limits)
        return self._index(list(scan.skills("user", self.user_dir)), scan)

    def read(self, skill: Skill, locate: PathResolver = real_path) -> Skill:
        """Reads a skill again, this time with its body."""
        read, name = (read_command, skill.name) if skill.is_command else (read_document, skill.folder.name)
        return replace(skill, document=read(Path(skill.path), self.size_limit(skill), name, locate))

    def size_limit(self, skill: Skill) -> int:
        return (ScanLimits() if skill.source == "builtin" else self.limits).file_max_bytes

    def set_disabled(self, skill: Skill, disabled: bool) -> None:
        with self.lock:
            before = self._disabled_keys()
            after = before | {_key(skill)} if disabled else before - {_key(skill)}
            if after != before:
                disk.replace(self._disabled.resolve(), b"".join(key + b"\n" for key in sorted(after)))

    def protected_paths(self) -> list[str]:
        """Returns the real paths where a write changes an editable skill, or what is recorded about one."""
        skills = self.editable().all
        linked_files = [os.path.realpath(skill.path) for skill in skills if os.path.islink(skill.path)]
        folders = [os.path.realpath(self.user_dir), os.path.realpath(self.records)]
        return [*folders, *(skill.real_folder for skill in skills), *linked_files]

    def linked_paths(self) -> list[Path]:
        """Returns the real folder and file of each user or shared skill, wherever links lead."""
        scan = Scan(self.limits)
        skills = [skill for root in (self.user_dir, *self.shared_dirs) for skill in scan.skills("shared", root)]
        return [Path(os.path.realpath(path)) for skill in skills for path in (skill.real_folder, skill.path)]

    def _of_workspace(self, workspace: Path, scan: Scan) -> Iterator[Skill]:
        """Yields the skills and commands of a workspace, and of the folders above it in its repository."""

        def below(folder: Path) -> Iterator[Skill]:
            yield from (skill for name in WORKSPACE_FOLDERS for skill in scan.skills("workspace", folder / name))
            yield from (skill for name in WORKSPACE_COMMANDS for skill in scan.commands("workspace", folder / name))

        top = repository_of(workspace) or workspace
        original = self._original_of(workspace) if self._original_of else None
        for folder in folders_up_to(top, workspace):
            yield from below(folder)
            if original:  # A worktree lacks what git does not track.
                found = below(original / folder.relative_to(top))
                yield from (it for it in found if not os.path.lexists(top / Path(it.path).relative_to(original)))

    def _index(self, skills: list[Skill], scan: Scan) -> SkillIndex:
        if keys := self._disabled_keys():
            skills = [replace(skill, disabled=True) if _key(skill) in keys else skill for skill in skills]
        return SkillIndex(skills, scan.notes, scan.cut_short)

    def _disabled_keys(self) -> set[bytes]:
        with suppress(FileNotFoundError):
            return set(self._disabled.read_bytes().splitlines())
        return set()


def _key(skill: Skill) -> bytes:
    """Returns a skill's key in the disabled list: its name, which survives a move, or a workspace skill's folder."""
    place = os.path.join(skill.real_folder, os.path.basename(skill.path)) if skill.is_command else skill.real_folder
    return os.fsencode(f"{skill.source} {place if skill.source == 'workspace' else skill.name}")
