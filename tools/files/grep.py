"""The `grep` tool."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from tools.context import Context
from tools.files.disk import SNIFFED_BYTES, decode, is_binary, not_text, open_regular
from tools.files.globs import Selection
from tools.files.search import Search, run_search
from tools.pattern import Pattern
from tools.result import Result, ToolError
from tools.text import KB, MB, valid
from tools.tool import tool

BLOCK = 64 * KB
LINE_BYTES = 4 * MB
SHOWN_CHARACTERS = 400


@tool("read")
async def grep(
    context: Context,
    pattern: Annotated[str, Field(min_length=1, max_length=4000)],
    path: str = ".",
    glob: Annotated[str, Field(max_length=1000)] = "",
    ignore_case: bool = False,
    context_lines: Annotated[int, Field(ge=0, le=50)] = 0,
    limit: Annotated[int, Field(ge=1)] = 100,
) -> Result:
    """Search the lines of files for a regular expression. glob narrows the files, such as *.py. Honours .gitignore."""

    def work(search: Search) -> None:
        scanner = Scanner(search, Pattern(pattern, ignore_case), context_lines)
        if not search.root.is_dir():
            scanner.scan(search.root, is_named=True)
            return
        selection = Selection(glob or "*")
        for entry in search.walk():
            if entry.is_file and selection.matches(entry.parts, False) and search.may_read(entry.path):
                with suppress(OSError, ToolError):  # unreadable, or gone since the listing
                    scanner.scan(Path(entry.path), is_named=False)

    return await run_search(context, path, limit, work)


class Scanner:
    """Reports as grep does: `path:number:text` for a match, `path-number-text` around it."""

    def __init__(self, search: Search, pattern: Pattern, around: int) -> None:
        self._search = search
        self._pattern = pattern
        self._around = around

    def scan(self, location: Path, *, is_named: bool) -> None:
        name = self._search.name(str(location))
        with open_regular(location) as file:
            if is_binary(start := file.read(SNIFFED_BYTES) or b""):
                if is_named:
                    raise not_text(name, start)
                return
            file.seek(3 if start.startswith(b"\xef\xbb\xbf") else 0)
            try:
                self._scan_lines(file, name)
            except (TimeoutError, MemoryError):
                self._search.notes.append(f"The pattern is too slow for {name}. Avoid nested repeats and a leading .*")

    def _scan_lines(self, file: BinaryIO, name: str) -> None:
        before: deque[tuple[int, str]] = deque(maxlen=self._around)
        first, shown_until = 1, 0
        for block in blocks(file):
            self._search.check_time()
            text, breaks = block.removesuffix("\n"), block.count("\n")
            if first > shown_until and self._pattern.rules_out(text):
                last_lines = text.rsplit("\n", self._around)
                before.extend(enumerate(last_lines, first + text.count("\n") + 1 - len(last_lines)))
            else:
                for number, line in enumerate(text.split("\n"), first):
                    self._search.check_time()
                    if (position := self._pattern.position_in(line)) is not None:
                        leading = (f"{name}-{at}-{shown(each, 0)}" for at, each in before)
                        self._search.add_match(*leading, f"{name}:{number}:{shown(line, position)}")
                        before.clear()
                        shown_until = number + self._around
                    elif number <= shown_until:
                        self._search.add(f"{name}-{number}-{shown(line, 0)}")
                    else:
                        before.append((number, line))
            first += breaks


def blocks(file: BinaryIO) -> Iterator[str]:
    """Runs of whole lines. Only a line of several megabytes comes in pieces."""
    while block := file.read(BLOCK):
        yield decode(block + file.readline(LINE_BYTES)).replace("\r\n", "\n")


def shown(line: str, position: int) -> str:
    """The line, or the part of a long one around the match."""
    start = max(0, min(position - SHOWN_CHARACTERS // 4, len(line) - SHOWN_CHARACTERS))
    end = start + SHOWN_CHARACTERS
    return valid(f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}")
