"""One session's checkpoints on disk, and which of them lie around which turn. It blocks."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from broker.checkpoints import cache, compare
from broker.checkpoints.capture import capture
from broker.checkpoints.compare import Change, Checkpoint
from broker.checkpoints.git import Git, NoCheckpoint, TooSlow, program, write_whole
from broker.folder import Folder

HOME_FOLDER = "Checkpoints are off: the workspace is a whole home folder, or holds one. Work in a project's folder."
HOLDS_THEM = "Checkpoints are off: the workspace is the folder in which Moorage keeps them."
NO_WORKSPACE = "Checkpoints are off: the workspace is no longer a folder."
NONE_MADE = "There is no checkpoint of the files from that time."
TURNED_OFF = "Checkpoints are turned off on this server."


@dataclass(frozen=True)
class Span:
    """The work that follows one message, or the start of a turn that has none."""

    seq: int
    before: str | None = None
    """None with a note if it could not be made, and without one while the mode allows no changes."""
    wrote: bool = False
    after: str | None = None
    note: str | None = None

    @property
    def is_open(self) -> bool:
        return self.wrote and not (self.after or self.note)


class Shelf:
    """The methods that write must not run side by side."""

    def __init__(self, home: Path, session: str, workspace: str, *, is_on: bool = True) -> None:
        self.workspace = workspace
        self._is_on = is_on
        self._home = home
        self._folder = Folder(home, session).path
        self._path = self._folder / "checkpoints"
        self.git = Git(self._path / "git")

    # Checkpoints

    def take(self) -> Checkpoint:
        """Raises NoCheckpoint."""
        try:
            self.require_fit()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.git.create()
            if not (self.git.path / "index").exists():
                note = self.git.path.relative_to(self._folder) / cache.note_name(self.workspace)
                cache.start_from_another(self.git.path, self._folder.parent.glob(f"*/{note}"))
            tree, left_out = capture(self.git.path, self.workspace, self._home_inside())
            listing = json.dumps(left_out, sort_keys=True)
            digest = hashlib.sha256(listing.encode()).hexdigest()[:16]
            if not (path := self._path / "left-out" / digest).exists():
                write_whole(path, listing)
        except TooSlow as fault:
            if not (self._path / "left-out").exists():  # It has never worked, so no later turn should wait for it.
                write_whole(self._path / "off", fault.message)
            raise
        except OSError as error:
            raise NoCheckpoint(f"A checkpoint could not be made: {error.strerror}.") from error
        return Checkpoint(f"{tree}-{digest}", tree, left_out)

    def get(self, id: str) -> Checkpoint:
        """The id may come from an imported log."""
        try:
            digest = int(id.partition("-")[2], 16)
            return Checkpoint(id, tree_of(id), json.loads((self._path / "left-out" / f"{digest:016x}").read_text()))
        except (OSError, ValueError):
            raise NoCheckpoint(NONE_MADE) from None

    def changes(self, before: Checkpoint, after: Checkpoint, *, counted: bool = True) -> list[Change]:
        """A file that is missing from a folder which is now left out has really been deleted, and can come back."""
        return [
            replace(change, left_out=None)
            if change.left_out not in (None, "home") and not os.path.lexists(f"{self.workspace}/{change.path}")
            else change
            for change in compare.changes(self.git, before, after, counted=counted)
        ]

    def require_fit(self) -> None:
        """Raises NoCheckpoint for what can be known without reading the workspace."""
        if not self._is_on:
            raise NoCheckpoint(TURNED_OFF)
        program()
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self.workspace):
            raise NoCheckpoint(HOME_FOLDER)
        place, home = self._path.resolve(), self._home_inside()
        if place.is_relative_to(self.workspace) and not (home and place.is_relative_to(Path(self.workspace, home))):
            raise NoCheckpoint(HOLDS_THEM)
        if not os.path.isdir(self.workspace) or os.path.islink(self.workspace):
            raise NoCheckpoint(NO_WORKSPACE)
        if (self._path / "off").exists():
            raise NoCheckpoint((self._path / "off").read_text())

    def _home_inside(self) -> str | None:
        """The path from the workspace to Moorage's home, if that lies in it."""
        home = self._home.resolve()
        return str(home.relative_to(self.workspace)) if Path(self.workspace) in home.parents else None

    # Turns

    def begin(self, seq: int, *, may_write: bool) -> None:
        """A message that steers a turn also ends the span before it."""
        known = self.span(seq)
        if known and (known.before or known.note):
            return
        earlier = self.span(max((each for each in self._seqs() if each < seq), default=0))
        id, note = self._attempt() if may_write or (earlier and earlier.is_open) else (None, None)
        if earlier and earlier.is_open:
            self._save(replace(earlier, after=id, note=note))
        self._save(Span(seq, before=id, note=note))

    def note_write(self, seq: int) -> None:
        if (span := self.span(seq)) and (span.after or not span.wrote):
            self._save(replace(span, wrote=True, after=None))

    def end(self, seq: int) -> None:
        if (span := self.span(seq)) and span.is_open:
            id, note = self._attempt()
            self._save(replace(span, after=id, note=note))

    def span(self, seq: int) -> Span | None:
        try:
            return Span(**json.loads((self._path / "turns" / f"{seq}.json").read_text()))
        except (OSError, ValueError):
            return None

    def spans(self, start: int = 0) -> list[Span]:
        return [span for seq in sorted(self._seqs()) if seq >= start and (span := self.span(seq))]

    def before(self, seq: int) -> Checkpoint | None:
        """The files as a span found them. None if no turn since then could have changed any."""
        if self.span(seq) is None:
            raise NoCheckpoint(NONE_MADE)
        for span in self.spans(seq):
            if span.before:
                return self.get(span.before)
            if span.note:
                raise NoCheckpoint(span.note)
        return None

    def _attempt(self) -> tuple[str | None, str | None]:
        try:
            return self.take().id, None
        except NoCheckpoint as fault:
            return None, fault.message

    def _seqs(self) -> list[int]:
        return [int(path.stem) for path in self._path.glob("turns/*.json")]

    def _save(self, span: Span) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self._path / "turns" / f"{span.seq}.json", json.dumps(asdict(span)))


def tree_of(id: str) -> str:
    return f"{int(id.partition('-')[0], 16):040x}"
