"""What `write` and `edit` share: the old content goes to undo first, and then the file is replaced whole."""

import asyncio
import os
import stat
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from tools.base.context import Paths
from tools.base.result import FileView
from tools.base.traits import Proposal
from tools.common.background import ignore_failure
from tools.common.text import human_size
from tools.errors import ToolError
from tools.files.context import FileChanges
from tools.files.diff import describe_change
from tools.files.disk import EDITABLE_BYTES, in_thread, on_path, open_regular, path_errors, replace
from tools.files.documents import refuse_document, require_intact
from tools.files.globs import WILDCARD
from tools.files.names import printable
from tools.files.views import Coverage, coverage, view_of

STOP_SECONDS = 2

_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Original:
    """A file as a change found it."""

    data: bytes
    status: os.stat_result


@dataclass(frozen=True)
class Revision:
    """What a change makes of a file."""

    old_text: str | None
    """None if there is no file; empty if it is one that a diff cannot show."""
    new_text: str
    data: bytes
    note: str = ""


Reviser = Callable[[Original | None], Revision]


async def change_file(context: FileChanges, path: str, revise: Reviser, *, is_whole: bool) -> tuple[Revision, FileView]:
    """Replaces a file by its revision. `is_whole` says that the revision keeps nothing of the old content."""
    location = await on_path(context, path, "write", lambda location: location)
    async with _locks.setdefault(location, asyncio.Lock()):
        views = await context.views_of(location)
        original, revision, seen = await on_path(
            context, path, "write", lambda _: _prepare(location, path, revise, views, is_whole)
        )
        is_executable = bool(original and original.status.st_mode & stat.S_IXUSR)
        old = original.data if original else None
        async with context.undoable(location, old, revision.data, is_executable=is_executable) as is_undoable:
            if is_whole and old and seen == "never seen" and not is_undoable:
                raise ToolError(f"Not written: you have not read {printable(path)}, and undo is off. Read it first.")
            await _replace(location, path, original, revision.data)
    lines = None if is_whole or seen in ("whole", "never seen") else 0
    return revision, await in_thread(path, lambda: view_of(location, revision.data, lines=lines))


def propose_change(context: Paths, verb: Literal["Replace", "Edit"], path: str, revise: Reviser) -> Proposal:
    """Describes a change as a diff, without making it. Raises ToolError if the change would fail."""
    with path_errors(path):
        location = context.check_path(path, "write")
        _, revision, _ = _prepare(location, path, revise, (), is_whole=verb == "Replace")
    # The person sees where the path really leads, which a link could disguise.
    shown = printable(
        str(location.relative_to(context.workspace) if context.workspace in location.parents else location)
    )
    diff = describe_change(shown, revision.old_text, revision.new_text, in_full=True)["diff"]
    title = f"{'Create' if revision.old_text is None else verb} {shown}"
    return Proposal(title, "diff", diff, _rule_limit(shown), shown)


def _rule_limit(path: str) -> str | None:
    """Returns the glob for the file's folder if that is inside the workspace, and otherwise for the file alone."""
    if WILDCARD.search(path):
        return None
    if os.path.isabs(path):
        return f"/{path}"
    return f"{os.path.dirname(path)}/**" if "/" in path else path


def read_original(location: Path, path: str) -> Original | None:
    """Reads a file that is about to change. Returns None if there is none."""
    try:
        with open_regular(location) as file:
            status = os.fstat(file.fileno())
            data = file.read(EDITABLE_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > EDITABLE_BYTES:
        limit = human_size(EDITABLE_BYTES)
        raise ToolError(f"{printable(path)} is over {limit}, too large to edit or replace. Use a command in bash.")
    return Original(data, status)


def _prepare(
    location: Path, path: str, revise: Reviser, views: Sequence[FileView], is_whole: bool
) -> tuple[Original | None, Revision, Coverage]:
    """Reads the file and works out its revision. Refuses a write that would drop what the model has not seen."""
    original = read_original(location, path)
    seen = coverage(views, original.data) if original and original.data else "never seen"
    if original:
        refuse_document(location, printable(path), original.data, is_whole=is_whole, is_seen_in_part=seen == "part")
    if is_whole and seen == "outdated":
        raise ToolError(f"Not written: {printable(path)} has changed since you last read or wrote it. Read it again.")
    if is_whole and seen == "part":
        raise ToolError(
            f"Not written: you have seen only a part of {printable(path)} as it is now, and write would drop the "
            "rest. Use edit, or read all of it first, in smaller parts if a result was cut. If a line is too long "
            "for read, use a command."
        )
    revision = revise(original)
    if original:
        require_intact(location, printable(path), original.data, revision.data)
    return original, revision, seen


async def _replace(location: Path, path: str, original: Original | None, data: bytes) -> None:
    """Replaces the file. If cancelled, it leaves no write to land later, since undo then looks at what happened."""
    stopped = threading.Event()

    def check(now: os.stat_result | None) -> None:
        _require_unchanged(path, original, now)
        if stopped.is_set():
            raise ToolError("Not written: the call was stopped.")

    writing = asyncio.create_task(in_thread(path, lambda: replace(location, data, check)))
    ignore_failure(writing)
    try:
        await asyncio.wait([writing])
    except asyncio.CancelledError:
        stopped.set()
        await asyncio.wait([writing], timeout=STOP_SECONDS)  # It may be past the check.
        raise
    writing.result()


def _require_unchanged(path: str, original: Original | None, now: os.stat_result | None) -> None:
    """Refuses to replace a file that somebody has saved since it was read for this change."""
    if _stamp(now) != _stamp(original.status if original else None):
        raise ToolError(f"Nothing was changed: {printable(path)} was saved by someone else just now. Read it again.")


def _stamp(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return (status.st_ino, status.st_mtime_ns, status.st_size) if status else None
