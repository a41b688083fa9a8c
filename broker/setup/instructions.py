"""Reads a session's instruction files with their imports, and notes why any of them is not used."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from broker.permissions.paths import PathPolicy
from broker.permissions.trust import Trust
from broker.protocol.events import TrustItem
from broker.protocol.setup import SetupItem
from broker.setup import imports
from broker.setup.places import IN_A_FOLDER, RULES, PersonalPlaces, ProjectPlaces
from broker.setup.rules import RuleScope
from tools.common import text_file
from tools.common.text import head, valid
from tools.common.user_folders import in_home
from tools.errors import ToolError
from tools.files.disk import open_regular, path_errors
from tools.sandbox.links import follow
from tools.skills.scan import markdown_files

FILE_CHARACTERS = 40_000
MAX_FILES = 200
MAX_IMPORT_DEPTH = 5
GOES_ON = "[The file goes on at line {line}; read the rest if you need it.]"
DEPENDENCY_FOLDERS = frozenset({".git", ".claude", "node_modules", "site-packages"})
NOT_UTF8 = "It is not UTF-8, so some characters are lost. Save it as UTF-8."
NOT_TRUSTED = {
    None: "It lies outside the repository, and you have not trusted that yet.",
    False: "It lies outside the repository, and you chose to go on without it. Settings can take that back.",
}


@dataclass(frozen=True)
class InstructionFile:
    path: Path
    text: str
    """At most one character more than `FILE_CHARACTERS`."""
    scope: str = ""
    """The files that it is for, unless that is all of them."""
    importer: Path | None = None
    note: str = ""
    is_personal: bool = False

    @property
    def size(self) -> int:
        """Returns how many bytes the model gets of it if there is room."""
        return len(self._heading.encode()) + len(self.text.encode())

    @property
    def _heading(self) -> str:
        return valid(f"Instructions from {self.path}{f', for {self.scope}' if self.scope else ''}:\n\n")

    def fitted(self, size: int) -> tuple[str, bool]:
        """Returns its heading and text in about `size` bytes, and whether it is cut. It then says where it goes on."""
        text = self.text
        if is_cut := len(text) > FILE_CHARACTERS or self.size > size:
            start = head(text[:FILE_CHARACTERS], max(0, size - len(self._heading.encode()) - len(GOES_ON)))
            lines = start[: start.rfind("\n") + 1]
            start = lines if len(lines) > len(start) // 2 else start
            text = start.removesuffix("\n") + "\n" + GOES_ON.format(line=start.count("\n") + 1)
        return self._heading + text.strip(), is_cut

    def item(self, note: str = "", *, is_used: bool = True) -> SetupItem:
        notes = (f"Imported by {self.importer.name}." if self.importer else "", note, self.note)
        words = " ".join(filter(None, notes))
        return SetupItem(kind="instructions", name=self.path.name, source=str(self.path), is_used=is_used, note=words)


@dataclass(frozen=True)
class Instructions:
    """Makes a reader for each look at the disk."""

    places: PersonalPlaces
    trust: Trust

    def read(self, paths: PathPolicy, worked_on: Iterable[Path] = ()) -> "InstructionReader":
        """Reads the files for the whole workspace, and then those for the paths that the agent has worked on."""
        reader = InstructionReader(self.places, self.trust, paths, ProjectPlaces.of(paths.state))
        reader.read_general()
        for path in worked_on:
            reader.read_for(path)
        return reader

    def trust_items(self, paths: PathPolicy) -> list[TrustItem]:
        return self.read(paths).outside


@dataclass
class InstructionReader:
    personal: PersonalPlaces
    trust: Trust
    paths: PathPolicy
    project: ProjectPlaces
    files: list[InstructionFile] = field(default_factory=list)
    """In the order in which the model gets them."""
    unused: list[SetupItem] = field(default_factory=list)
    outside: list[TrustItem] = field(default_factory=list)
    """What the repository would pull in from outside itself."""
    waiting_rules: list[tuple[InstructionFile, RuleScope, Path, Path | None]] = field(default_factory=list)
    """The rules that no path has matched, each with the folder that its globs start in, and its boundary."""
    _locations: set[Path] = field(default_factory=set)
    _folders: set[Path] = field(default_factory=set)

    def read_general(self) -> None:
        self._add(self.personal.own_file, None)
        has_own = bool(self.files)
        for path in self.personal.other_files:
            if not has_own:
                self._add(path, None)
            elif os.path.lexists(path) and Path(os.path.realpath(path)) not in self._locations:
                self._skip(InstructionFile(path, ""), "Your instructions in Settings take its place.")
        if self.personal.user_home:
            self._add_rules(in_home(self.personal.user_home, RULES), self.project.workspace, None)
        for folder in self.project.folders:
            self._add_folder(folder)

    def read_for(self, path: Path) -> None:
        """Adds the files of the folders that lead to a path, and the rules that match it."""
        if not path.is_relative_to(self.project.top):
            return
        folder = self.project.top
        for name in path.relative_to(folder).parts:
            if name in DEPENDENCY_FOLDERS or not os.path.isdir(folder := folder / name):
                break
            self._add_folder(folder, scope=f"{os.path.relpath(folder, self.project.workspace)}/")
        for rule in list(self.waiting_rules):
            file, scope, start, boundary = rule
            if start in path.parents and scope.matches(path.relative_to(start).parts):
                self.waiting_rules.remove(rule)
                self._take(file, boundary)

    def _add_folder(self, folder: Path, scope: str = "") -> None:
        if folder in self._folders:
            return
        self._folders.add(folder)
        boundary = self.project.top if folder.is_relative_to(self.project.top) else folder
        is_home = folder == self.personal.user_home  # Its `.claude` is the person's, and has been dealt with.
        for name in IN_A_FOLDER:
            if not (is_home and "/" in name) and (path := self.project.find(folder / name)):
                self._add(path, boundary, scope)
        if not is_home and (rules := self.project.find(folder / RULES)):
            self._add_rules(rules, folder, boundary, scope)

    def _add_rules(self, folder: Path, start: Path, boundary: Path | None, scope: str = "") -> None:
        found, notes = markdown_files(folder, MAX_FILES)
        for note in notes:
            self._skip(InstructionFile(folder, ""), note)
        for path in found:
            if file := self._read(InstructionFile(path, "", scope), boundary):
                rule = RuleScope.parse(file.text)
                file = replace(file, note=f"{file.note} {rule.note}".strip(), scope=", ".join(rule.globs) or scope)
                if rule.globs:
                    self.waiting_rules.append((file, rule, start, boundary))
                else:
                    self._take(file, boundary)

    def _add(self, path: Path, boundary: Path | None, scope: str = "") -> None:
        """Adds a file. What it pulls in from outside `boundary` needs trust; the person's own files have none."""
        if os.path.lexists(path) and (file := self._read(InstructionFile(path, "", scope), boundary)):
            self._take(file, boundary)

    def _take(self, file: InstructionFile, boundary: Path | None, depth: int = 0) -> None:
        file = replace(file, is_personal=boundary is None)
        location = Path(os.path.realpath(file.path))
        if location in self._locations:
            return
        if len(self.files) >= MAX_FILES:
            self._skip(file, f"A session gets at most {MAX_FILES} instruction files.")
            return
        self._locations.add(location)
        same = (it for it in self.files if it.scope in ("", file.scope) and it.text.strip() == file.text.strip())
        if twin := next(same, None):
            self._skip(file, f"It says the same as {twin.path}.")
        else:
            self.files.append(file)
        if boundary is None and self.project.holds(location) and not self._is_personal(location):
            boundary = self.project.top
        for mention in imports.mentions(file.text):
            self._import(mention, file, location, boundary, depth + 1)

    def _import(self, mention: str, by: InstructionFile, location: Path, boundary: Path | None, depth: int) -> None:
        written = mention
        if mention.startswith("~/") and self.personal.user_home:
            written = str(self.personal.user_home / mention[2:].lstrip("/"))
        # A linked file may be written for the folder that it lies in, or for the one that links to it.
        places = [Path(os.path.normpath(folder / written)) for folder in (location.parent, by.path.parent)]
        path = next(filter(None, map(self.project.find, places)), None)
        wanted = InstructionFile(path or places[0], "", by.scope, importer=by.path)
        if path is None or os.path.isdir(path):
            if imports.names_a_file(mention) or (path and "/" in mention):
                self._skip(wanted, "Only a file can be imported, not a folder." if path else "It does not exist.")
        elif depth > MAX_IMPORT_DEPTH and Path(os.path.realpath(path)) not in self._locations:
            self._skip(wanted, f"Imports go at most {MAX_IMPORT_DEPTH} deep.")
        elif file := self._read(wanted, boundary):
            self._take(file, boundary, depth)

    def _read(self, file: InstructionFile, boundary: Path | None) -> InstructionFile | None:
        """Returns a file with its text, or else notes why not."""
        try:
            with path_errors(str(file.path)):
                if Path(os.path.realpath(file.path)) in self._locations:
                    return None
                location = self._locate(file, boundary)
                with open_regular(location) as opened:
                    data = opened.read(4 * (FILE_CHARACTERS + 2))
                    is_whole = not opened.read(1)
            text, note = _decode(data, is_whole=is_whole)
        except ToolError as error:
            self._skip(file, str(error))
            return None
        if not text.strip():
            self._skip(file, "It is empty.")
            return None
        return replace(file, text=text[: FILE_CHARACTERS + 1], note=note)

    def _locate(self, file: InstructionFile, boundary: Path | None) -> Path:
        """Returns where a file really is. Raises ToolError if the sandbox hides that, or the repository lacks trust."""
        if boundary is None and file.importer is None:
            location, links = follow(file.path)
            # The sandbox hides the person's own file, but must still be asked about a link that the agent could make.
            if not any(map(self.project.holds, links)):
                return location
        location = self.paths.readable(file.path)
        if boundary and not (self.project.holds(location) or location.is_relative_to(boundary)):
            item = import_item(location)
            self.outside.append(item)
            if (verdict := self.trust.verdict(self.paths.state, item)) is not True:
                raise ToolError(NOT_TRUSTED[verdict])
        return location

    def _is_personal(self, location: Path) -> bool:
        """Says whether a file is one of the person's own, which may lie in a repository of dotfiles."""
        places = (self.personal.own_file, *self.personal.other_files)
        return any(location == Path(os.path.realpath(path)) for path in places)

    def _skip(self, file: InstructionFile, reason: str) -> None:
        if len(self.unused) < MAX_FILES:
            self.unused.append(file.item(reason, is_used=False))


def import_item(location: Path) -> TrustItem:
    return TrustItem.of("Import", str(location), f"The model would get {location} as instructions.")


def _decode(data: bytes, *, is_whole: bool) -> tuple[str, str]:
    """Returns a file's text, and a note if some of it is lost. Raises ToolError."""
    with suppress(UnicodeError):
        return text_file.decode(data, is_whole=is_whole), ""
    if b"\0" in data:
        raise ToolError("It is not a text file.")
    return text_file.decode(data, errors="replace"), NOT_UTF8
