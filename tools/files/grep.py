"""The `grep` tool.

Ripgrep names the files that may match. Only those are read here, and matched with Python's syntax.
"""

import io
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from pydantic import Field

from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.common.bounded_regex import BoundedRegex
from tools.common.text import KB, MB, human_size, some_of, valid
from tools.errors import ToolError
from tools.files.context import FileSearches
from tools.files.disk import EDITABLE_BYTES, open_regular
from tools.files.encoding import (
    GIVE_ENCODING,
    SNIFFED_BYTES,
    STRAY_BYTE,
    EncodingArgument,
    decode,
    decode_as,
    encode,
    is_binary,
    is_wide,
    not_text,
)
from tools.files.globs import GlobSet
from tools.files.names import SearchRoot
from tools.files.prefilter import prefilters, required_text
from tools.files.ripgrep import Ripgrep
from tools.files.search import Search, run_search

Output = Literal["lines", "files", "count"]

BLOCK = 64 * KB
LINE_BYTES = 4 * MB
SHOWN_CHARACTERS = 400
SHOWN_LINES_OF_A_MATCH = 50
UNSEARCHED_NAMED = 5
READING_SECONDS = 2.0
"""The part of a search's time that ripgrep must leave for reading what it has found."""


@tool(Traits("read", reads_path=True))
async def grep(
    context: FileSearches,
    pattern: Annotated[str, Field(min_length=1, max_length=4000)],
    path: SearchRoot = ".",
    glob: Annotated[str, Field(max_length=1000)] = "",
    ignore_case: bool = False,
    context_lines: Annotated[int, Field(ge=0, le=50)] = 0,
    limit: Annotated[int, Field(ge=1)] = 100,
    encoding: EncodingArgument | None = None,
    output: Output = "lines",
    multiline: bool = False,
) -> Result:
    """Search the lines of files for a regular expression. glob narrows the files, such as *.py. Honours .gitignore.
    With multiline, a match can span lines and . matches a line break."""
    ripgrep = None if encoding else await Ripgrep.confined(context)

    def work(search: Search) -> None:
        regex = BoundedRegex(pattern, ignore_case, spans_lines=multiline)
        scanner = Scanner(search, regex, context_lines, encoding, output)
        patterns = prefilters(required_text(pattern) if multiline else pattern)
        if search.root.is_dir():
            for file in _candidates(search, GlobSet(glob or "*"), ripgrep, patterns, ignore_case):
                with suppress(OSError, ToolError):  # It is unreadable, binary, or gone since the listing.
                    scanner.scan(Path(file))
        else:
            scanner.scan(search.root)
        scanner.report_unsearched()

    return await run_search(context, path, limit, work)


def _candidates(
    search: Search, globs: GlobSet, ripgrep: Ripgrep | None, patterns: list[str] | None, ignore_case: bool
) -> Iterator[str]:
    """Yields the files to read: those that ripgrep names, or all if it cannot help."""
    found = None
    if ripgrep and patterns and os.access(search.root, os.R_OK):
        found = ripgrep.matching_files(
            search.root,
            patterns,
            ignore_case=ignore_case,
            names=globs.name_globs(),
            excluded=search.ignored(),
            must_stop=lambda: search.seconds_left() <= READING_SECONDS,
        )
    if found is None:
        yield from (entry.path for entry in search.walk(globs) if entry.is_file)
        return
    was_stopped = search.seconds_left() <= READING_SECONDS
    yield from search.select(found, globs)
    if was_stopped:
        search.check_time(reserve=READING_SECONDS)


class Scanner:
    """Matches the lines of files. It reports a match as `path:number:text`, and its context as `path-number-text`."""

    def __init__(
        self, search: Search, pattern: BoundedRegex, context_lines: int, encoding: str | None, output: Output
    ) -> None:
        self._search = search
        self._pattern = pattern
        self._context_lines = context_lines
        self._encoding = encoding
        self._output = output
        self._unsearched: dict[str, None] = {}
        """The text files that are in another encoding, in the order in which they were met."""

    def scan(self, location: Path) -> None:
        """Adds a file's matches to the search. Raises ToolError if it is not text."""
        name = self._search.name(str(location))
        with open_regular(location) as file:
            try:
                text = self._as_utf8(file, name)
            except ToolError:
                file.seek(0)
                if is_wide(start := file.read(SNIFFED_BYTES) or b"") or not is_binary(start):
                    self._unsearched[name] = None
                raise
            try:
                if self._output != "lines":
                    self._count(text, name)
                elif self._pattern.spans_lines:
                    self._scan_whole(text, name)
                else:
                    self._scan_lines(text, name)
            except (TimeoutError, MemoryError):
                advice = "Avoid nested repeats and a leading .*"
                self._search.warnings.append(f"The pattern is too slow for {name}. {advice}")

    def report_unsearched(self) -> None:
        if names := list(self._unsearched):
            advice = "" if self._encoding else f" {GIVE_ENCODING} or utf-16."
            listed = some_of(names, UNSEARCHED_NAMED)
            self._search.notes.append(f"Not {self._encoding or 'UTF-8'}, so not fully searched: {listed}.{advice}")

    def _as_utf8(self, file: BinaryIO, name: str) -> BinaryIO:
        """Returns the file's text from its start, past a byte order mark. Raises ToolError if it is not text."""
        if self._encoding:
            if len(data := file.read(EDITABLE_BYTES + 1)) > EDITABLE_BYTES:
                raise ToolError(f"{name} is too large to search with an encoding. Use iconv in bash.")
            file = io.BytesIO(encode(decode_as(name, data, self._encoding)))
        if is_binary(start := file.read(SNIFFED_BYTES) or b"") or is_wide(start):
            raise not_text(name, start)
        file.seek(3 if start.startswith(b"\xef\xbb\xbf") else 0)
        return file

    def _blocks(self, file: BinaryIO, name: str) -> Iterator[str]:
        """Yields runs of whole lines, or for a pattern that spans lines the whole text at once."""
        for block in _read_blocks(file, EDITABLE_BYTES if self._pattern.spans_lines else BLOCK):
            self._search.check_time()
            if not block.isascii() and STRAY_BYTE.search(block):
                self._unsearched[name] = None
            yield block
            if self._pattern.spans_lines and file.read(1):
                self._search.warnings.append(f"Only the first {human_size(EDITABLE_BYTES)} of {name} were searched.")
                return

    def _count(self, file: BinaryIO, name: str) -> None:
        """Adds a file's name if it matches, and for `count` the number of its matching lines or multiline matches."""
        find = self._pattern.spans if self._pattern.spans_lines else self._pattern.matching_lines
        blocks = (
            block if self._pattern.spans_lines else block.removesuffix("\n") for block in self._blocks(file, name)
        )
        matches = (match for block in blocks for match in find(block, self._search.check_time))
        if self._output == "files":
            if next(matches, None):
                self._search.add_match(name)
        elif count := sum(1 for _ in matches):
            self._search.add_match(f"{name}:{count}")

    def _scan_whole(self, file: BinaryIO, name: str) -> None:
        """Shows the lines that each match touches. Matches that share a line count as one."""
        text = "".join(self._blocks(file, name))
        lines, stretches = text.removesuffix("\n").split("\n"), list[tuple[int, int]]()
        line = position = 0
        for start, end in self._pattern.spans(text, self._search.check_time):
            line, position = line + text.count("\n", position, start), start
            last = min(line + text.count("\n", start, max(start, end - 1)), len(lines) - 1)
            if stretches and line <= stretches[-1][1]:
                stretches[-1] = (stretches[-1][0], max(last, stretches[-1][1]))
            elif line < len(lines):
                stretches.append((line, last))

        def show(mark: str, first: int, stop: int) -> list[str]:
            return [f"{name}{mark}{at + 1}{mark}{_excerpt(lines[at], 0)}" for at in range(first, stop)]

        shown_until = 0
        for (first, last), (following, _) in pairwise([*stretches, (len(lines), 0)]):
            before = show("-", max(shown_until, first - self._context_lines), first)
            inside = show(":", first, min(last + 1, first + SHOWN_LINES_OF_A_MATCH))
            if last - first >= SHOWN_LINES_OF_A_MATCH:
                inside.append(f"[The match goes on to line {last + 1}.]")
            shown_until = min(following, last + 1 + self._context_lines)
            self._search.add_match(*before, *inside, *show("-", last + 1, shown_until))

    def _scan_lines(self, file: BinaryIO, name: str) -> None:
        before: deque[tuple[int, str]] = deque(maxlen=self._context_lines)
        number, shown_until = 1, 0

        def pass_over(lines: list[str]) -> None:
            """Shows those of some lines without a match that follow one, and keeps those that may precede one."""
            nonlocal number
            after = max(0, shown_until + 1 - number)
            self._search.add_lines(
                *(f"{name}-{at}-{_excerpt(line, 0)}" for at, line in enumerate(lines[:after], number))
            )
            rest = max(after, len(lines) - self._context_lines)
            before.extend(enumerate(lines[rest:], number + rest))
            number += len(lines)

        for block in self._blocks(file, name):
            text, done = block.removesuffix("\n"), 0
            lines = text.split("\n")
            for index, position in self._pattern.matching_lines(text, self._search.check_time):
                pass_over(lines[done:index])
                leading = (f"{name}-{at}-{_excerpt(line, 0)}" for at, line in before)
                self._search.add_match(*leading, f"{name}:{number}:{_excerpt(lines[index], position)}")
                before.clear()
                shown_until, number, done = number + self._context_lines, number + 1, index + 1
            pass_over(lines[done:])
            if not block.endswith("\n"):  # The next block goes on with the same line.
                number -= 1


def _read_blocks(file: BinaryIO, size: int) -> Iterator[str]:
    """Yields runs of whole lines. Only a line of several megabytes comes in pieces."""
    while block := file.read(size):
        yield decode(block + file.readline(LINE_BYTES)).replace("\r\n", "\n")


def _excerpt(line: str, position: int) -> str:
    """Returns the line, or the part of a long one around the match."""
    start = max(0, min(position - SHOWN_CHARACTERS // 4, len(line) - SHOWN_CHARACTERS))
    end = start + SHOWN_CHARACTERS
    return valid(f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}")
