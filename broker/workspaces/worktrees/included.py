"""Copies the ignored files that a project needs, such as `.env`, into a new worktree."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from broker.workspaces.worktrees.git import Git
from tools.common.git import GitError, join_names, split_names
from tools.errors import ToolError
from tools.files.disk import open_regular

FILE = ".worktreeinclude"
DEFAULT_PATTERNS = b".env\n.env.*\n"
MAX_PATTERN_BYTES = 2**16

MayRead = Callable[[Path], bool]


def copy(source: Git, project: Path, target: Path, may_read: MayRead) -> None:
    """Copies the files that are both ignored and named. What is there already stays."""
    with patterns_of(source.top, project) as (patterns, is_default):
        if is_default:  # The `.env` of a package in `node_modules` is none of the project's.
            found = source.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            names = [name for name in found if _is_env_file(name)]
        else:
            names = _ignored(source, source.names("ls-files", "-z", "--others", "--ignored", "-X", patterns))
    for name in names:
        original, copied = source.top / name, target / name
        # A link that the branch has checked out could lead the copy anywhere.
        if may_read(original) and not os.path.lexists(copied) and copied.parent.resolve() == copied.parent:
            with suppress(FileNotFoundError, NotADirectoryError, FileExistsError, PermissionError, ToolError):
                _copy_file(original, copied)


@contextmanager
def patterns_of(*tops: Path) -> Iterator[tuple[str, bool]]:
    """Yields a file with the patterns of the first checkout that has some, and whether they are the default."""
    found = next((content for top in tops if (content := _read(top / FILE)) is not None), None)
    with NamedTemporaryFile(prefix="moorage-include-") as file:
        file.write(DEFAULT_PATTERNS if found is None else found)
        file.flush()
        yield file.name, found is None


def _read(path: Path) -> bytes | None:
    try:
        with open_regular(path) as file:
            content = file.read(MAX_PATTERN_BYTES)
    except (OSError, ToolError):
        return None
    return content.decode("utf-16", "replace").encode() if content[:2] in (b"\xff\xfe", b"\xfe\xff") else content


def _is_env_file(name: str) -> bool:
    return f"{name.rpartition('/')[2]}.".startswith(".env.")


def _ignored(git: Git, names: list[str]) -> list[str]:
    try:
        # With `./`, a name that starts with a colon is not taken for a pattern.
        listed = git.run("check-ignore", "-z", "--stdin", "--no-index", input=join_names(f"./{it}" for it in names))
    except GitError as error:
        if str(error):
            raise
        return []  # It fails without a word if none is ignored.
    return [name.removeprefix("./") for name in split_names(listed)]


def _copy_file(original: Path, copied: Path) -> None:
    copied.parent.mkdir(parents=True, exist_ok=True)
    if original.is_symlink():
        copied.symlink_to(original.readlink())
        return
    with open_regular(original) as reading:
        status = os.fstat(reading.fileno())
        with open(os.open(copied, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(status.st_mode)), "wb") as writing:
            shutil.copyfileobj(reading, writing)
    os.utime(copied, ns=(status.st_atime_ns, status.st_mtime_ns))
