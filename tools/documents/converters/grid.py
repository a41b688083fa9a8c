"""Collects the cells of a workbook's sheets, within limits, and turns each sheet into a table."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

from tools.common.text import some_of
from tools.documents.model import Block, Section

MAX_CELLS = 100_000
MAX_CHARACTERS = 4_000_000
MAX_COLUMNS = 500
MIN_CELLS = 1000
"""What a sheet still gets when earlier ones have used up the limits."""
MAX_LISTED = 40


class Grid:
    """Takes one sheet after another. Rows and columns count from 1, and empty ones are left out."""

    def __init__(self) -> None:
        self._cells = self._characters = self._sheet_cells = 0
        self._rows: dict[int, dict[int, str]] = {}
        self._columns: set[int] = set()
        self._notes: dict[str, None] = {}

    def add_row(self, number: int, cells: dict[int, str]) -> bool:
        """Adds a row. Returns False, without adding it, if the sheet is full."""
        if not (cells := {column: text for column, text in cells.items() if text}):
            return True
        is_over = self._cells > MAX_CELLS or self._characters > MAX_CHARACTERS
        if (is_over and self._sheet_cells > MIN_CELLS) or self._characters > 2 * MAX_CHARACTERS:
            self._notes[f"This sheet is too large to show whole: the rows from {number:,} on are left out."] = None
            return False
        for column in cells:
            if len(self._columns) < MAX_COLUMNS:
                self._columns.add(column)
            elif column not in self._columns:
                self._notes[f"Only {MAX_COLUMNS} of this sheet's columns are shown."] = None
        self._rows[number] = cells
        self._cells += len(self._columns)
        self._sheet_cells += len(self._columns)
        self._characters += sum(map(len, cells.values()))
        return True

    def finish_sheet(self, name: str, is_hidden: bool, notes: Sequence[str]) -> Section:
        columns = sorted(self._columns)
        rows = [[str(number), *(cells.get(each, "") for each in columns)] for number, cells in self._rows.items()]
        blocks = [Block("table", rows=[["", *map(letters, columns)], *rows])] if rows else []
        notes = [*self._notes, *notes, *["This sheet has no cells."] * (not rows)]
        self._rows, self._columns, self._notes, self._sheet_cells = {}, set(), {}, 0
        return Section(f"Sheet: {name}" + " (hidden)" * is_hidden, blocks, notes)


def letters(column: int) -> str:
    return letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column > 0 else ""


def listed(label: str, items: Sequence[str]) -> list[str]:
    """Returns a note that lists the first items, or no note if there are none."""
    return [f"{label}: {some_of(items, MAX_LISTED)}."] if items else []


def value_text(value: object) -> str:
    """Writes a date in ISO form, a whole number in full, and any other with the 15 digits that a spreadsheet keeps."""
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
        case datetime():
            return value.date().isoformat() if value.time() == time() else str(value)
        case timedelta():
            minutes, rest = divmod(round(abs(value.total_seconds()) * 1000), 60_000)
            seconds = f"{rest / 1000:06.3f}".removesuffix(".000")
            return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds}"
    return str(value)
