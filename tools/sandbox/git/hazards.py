"""Finds what would make git run a program, in repositories that no mount protects, and disables it.

Nothing is deleted: a file or folder is kept beside its place, under a name that ends in `.disabled`.
"""

import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tools.common import durable
from tools.sandbox.git import config, repositories
from tools.sandbox.git.plan import HUSKY_FOLDER, ProtectionPlan
from tools.sandbox.git.repositories import CONFIG_FILES, FoundRepositories
from tools.sandbox.links import follow

# What `init`, `clone` and everyday work set. None of it names a program or another file to read.
HARMLESS_KEY = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol
             |safecrlf|longpaths|quotepath|compression|untrackedcache|sparsecheckout|sparsecheckoutcone)
    | extensions\.(objectformat|refstorage|worktreeconfig|partialclone|relativeworktrees)
    | (user|author|committer)\.(name|email) | (commit|tag)\.gpgsign | init\.defaultbranch
    | remote\..+\.(url|pushurl|fetch|push|tagopt|prune|mirror|promisor|partialclonefilter|gh-resolved)
    | remote\.pushdefault | branch\..+\.(remote|pushremote|merge|rebase|description|[a-z]+-[a-z-]+)
    | submodule\.active | submodule\..+\.(url|active|branch)
    | pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune | (gc|maintenance)\.auto
    | lfs\.repositoryformatversion | lfs\..+\.access | (advice|color|index)\..+""",
    re.VERBOSE,
)
REMOTE_KEY = re.compile(r".+\.(url|pushurl|remote|pushremote|pushdefault)")
"""These can name a folder, whose hooks run when the person pushes to it."""


@dataclass(frozen=True)
class Hazard:
    """A file or folder that would make git run a program."""

    path: Path
    what: str
    harmless_part: bytes | None = None
    """What takes the file's place."""

    def disable(self) -> Path:
        """Renames it out of git's way, and returns its new path. Raises OSError."""
        with _opened(self.path.parent) as folder:
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
            endings = itertools.chain([".disabled"], (f"-{number}.disabled" for number in itertools.count(2)))
            kept = next(name for ending in endings if not os.path.lexists(folder / (name := self.path.name + ending)))
            status = os.lstat(folder / self.path.name)
            os.rename(folder / self.path.name, folder / kept)
            if self.harmless_part is not None:
                durable.write(folder / self.path.name, self.harmless_part, mode=status.st_mode & 0o666)
            durable.sync_folder(folder)
        return self.path.with_name(kept)


class Inspector:
    def __init__(self, plan: ProtectionPlan, found: FoundRepositories) -> None:
        self._plan, self._git_dirs = plan, {*plan.git_dirs, *found.git_dirs}

    def inspect(self, parts: Iterable[Path]) -> list[Hazard]:
        """Returns the hazards in some of `FoundRepositories.parts`."""
        hazards: list[Hazard] = []
        for part in parts:
            with suppress(OSError):  # It has vanished.
                if os.path.lexists(part):
                    hazards += self._in_part(part)
                if part.name == ".git":
                    hazards += self._in_checkout(part.parent, repositories.target_of(part))
                elif part.parts[-2:] == (".git", "config") and not os.path.lexists(part.with_name("commondir")):
                    hazards += self._in_checkout(part.parents[1], part.parent)
        return hazards

    def _in_part(self, part: Path) -> Iterator[Hazard]:
        if part.name in CONFIG_FILES:
            yield from self._in_config(part)
        elif part.name == "commondir":
            yield from self._in_pointer(part, repositories.common_dir(part.parent))
        elif part.name == ".git":
            yield from self._in_pointer(part, repositories.target_of(part))
        elif part.is_symlink():
            yield Hazard(part, "a link to hooks")
        elif (contents := _contents(part)) and contents not in map(_contents, self._plan.template_hooks):
            yield Hazard(part, "hooks")

    def _in_config(self, file: Path) -> Iterator[Hazard]:
        settings = config.read(file)
        if settings is None:
            yield Hazard(file, "settings that cannot be checked")
            return
        risky = [
            it for it in settings if not _is_harmless(it, file.parent) or self._is_unchecked_remote(it, file.parent)
        ]
        kept = config.serialize(each for each in settings if each not in risky)
        if risky:
            yield Hazard(file, f"the setting {_keys_of(risky)}", kept)
        elif file.is_symlink() or file.stat().st_nlink > 1:  # It could be changed later under its other name.
            yield Hazard(file, "a link to settings", kept)

    def _is_unchecked_remote(self, setting: config.Setting, git_dir: Path) -> bool:
        """Says whether a setting names a repository that an agent can write, but where no inspection looks."""
        key, value = setting
        if not (value and REMOTE_KEY.fullmatch(key)):
            return False
        path = unquote(urlsplit(value).path) if value.startswith("file://") else os.path.expanduser(value)
        places = (
            _follow(start / f"{path}{ending}")
            for start in (git_dir, git_dir.parent)
            for ending in ("", ".git", "/.git")
        )
        return any(
            self._is_in_reach(it) and not self._plan.area.holds(it) for real, links in places for it in (real, *links)
        )

    def _in_checkout(self, checkout: Path, git_dir: Path) -> Iterator[Hazard]:
        """Checks the hooks that a relative `core.hooksPath` of the person's finds in a checkout of the agent's."""
        area, protected = self._plan.area, self._plan.read_only
        files = [
            file
            for file in repositories.config_files(git_dir)
            if not area.holds(real := _follow(file)[0]) or real in protected
        ]
        for named in repositories.folders_named("core.hookspath", files, checkout):
            hooks, links = _follow(named)
            if link := next(filter(lambda it: area.holds(it) and it not in self._plan.fixed, links), None):
                yield Hazard(link, "a link to hooks")
            elif area.holds(hooks) and hooks not in protected and repositories.hooks_in(hooks):
                folder = hooks.parent if hooks.name == HUSKY_FOLDER else hooks
                twins = (each for each in protected if each.name == folder.name)
                if folder != checkout and _tree(folder) not in map(_tree, twins):
                    yield Hazard(hooks, "hooks")

    def _in_pointer(self, pointer: Path, target: Path) -> Iterator[Hazard]:
        """Checks that a pointer leads to a git directory that is protected, inspected, or out of any agent's reach."""
        real, links = _follow(target)
        is_foreign = not self._is_in_reach(real) and repositories.is_git_dir(real)
        if pointer.is_symlink() or any(map(self._is_in_reach, links)) or not (is_foreign or real in self._git_dirs):
            yield Hazard(pointer, "a redirection of git")

    def _is_in_reach(self, path: Path) -> bool:
        """Says whether an agent could write a path. One through /proc leads elsewhere for each process."""
        area = self._plan.area
        return any(map(path.is_relative_to, (*area.roots, area.home, Path("/proc"))))


def risky_keys(settings: Iterable[config.Setting], git_dir: Path) -> str:
    """Lists, for a message, the first few keys that could make git run a program."""
    return _keys_of(each for each in settings if not _is_harmless(each, git_dir))


def _keys_of(settings: Iterable[config.Setting]) -> str:
    return ", ".join(sorted({key for key, _ in settings})[:10])


def _is_harmless(setting: config.Setting, git_dir: Path) -> bool:
    key, value = setting
    if key == "core.worktree":  # A submodule's, whose checkout points back.
        return _follow(repositories.target_of(git_dir / (value or "") / ".git"))[0] == git_dir
    return bool(HARMLESS_KEY.fullmatch(key))


def _contents(hooks: Path) -> dict[str, bytes | Path]:
    """Reads a folder's hooks. A link or an unreadable file stands as its path, and so equals no other."""
    files = {each: None if each.is_symlink() else config.read_file(each) for each in repositories.hooks_in(hooks)}
    return {each.name: each if content is None else content for each, content in files.items()}


def _tree(folder: Path) -> dict[Path, bytes | Path]:
    """Reads all that is below a folder, as `_contents` reads what is in it."""
    files = (each for each in folder.rglob("*") if each.is_symlink() or not each.is_dir())
    contents = {each: None if each.is_symlink() else config.read_file(each) for each in files}
    return {each.relative_to(folder): each if data is None else data for each, data in contents.items()}


def _follow(path: Path) -> tuple[Path, list[Path]]:
    try:
        return follow(path)
    except OSError:  # A loop of links leads git nowhere either.
        return Path(os.devnull), []


@contextmanager
def _opened(folder: Path) -> Iterator[Path]:
    """Yields a path that stays on this folder, even if a running command puts a link in its place."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        held = Path(f"/proc/self/fd/{descriptor}")
        if held.readlink() != folder:
            raise FileNotFoundError(f"{folder} has moved")
        yield held
    finally:
        os.close(descriptor)
