"""Removes deleted sessions and purged text from the old databases that upgrades and `moorage migrate` leave.

A copy keeps its schema, so the release that wrote it still opens it. That is why this uses plain SQL, and only the
columns that every schema has.
"""

import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import Protocol

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from broker.store.database import sqlite
from broker.store.rewriting import Rewrite
from broker.store.search.passages import TITLE_SEQ

log = logging.getLogger(__name__)


class UnwantedText(Protocol):
    def mask(self, text: str) -> str: ...

    def is_in_json(self, data: str) -> bool: ...


class OldCopies:
    """All of it blocks."""

    def __init__(self, home: Path, *, is_postgres: bool) -> None:
        self._home = home
        self._is_postgres = is_postgres
        self._lock = threading.Lock()
        self._is_closed = threading.Event()

    def close(self) -> None:
        """Interrupts the work on a copy, which then stays as it was."""
        self._is_closed.set()

    def paths(self) -> list[Path]:
        is_left = self._is_postgres and not sqlite.is_blank(self._home)
        return sorted(self._home.glob(sqlite.COPIES)) + [self._home / sqlite.FILE] * is_left

    def exist(self) -> bool:
        return bool(self.paths() or any(self._home.glob(sqlite.PARTIAL_COPIES)))

    def remove_sessions(self, ids: Collection[str]) -> bool:
        """Returns whether no copy has these sessions any longer."""

        def clean(path: Path) -> bool:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as copy:
                found = [id for id in ids if copy.execute("SELECT 1 FROM events WHERE session = ?", [id]).fetchone()]
            if found:
                with sqlite.rewriting(path, self._is_closed.is_set) as copy:
                    for id in found:
                        _remove_session(copy, id)
            return True

        return not self._clean_each(clean)

    def purge(self, text: UnwantedText, rewrite: Rewrite, revoked: Collection[str]) -> list[Path]:
        """Removes a text, and the records of the kinds in `revoked` that hold it. Returns the copies where it stays."""

        def clean(path: Path) -> bool:
            # Also if no row holds it, since a free page may.
            with sqlite.rewriting(path, self._is_closed.is_set) as copy:
                copy.create_function("holds", 1, lambda value: isinstance(value, str) and text.is_in_json(value))
                _purge_sessions(copy, text, rewrite)
                copy.executemany("DELETE FROM records WHERE kind = ? AND holds(value)", [[it] for it in revoked])
                return not any(
                    copy.execute(f'SELECT 1 FROM "{table}" WHERE holds("{column}")').fetchone()
                    for table, column in _text_columns(copy)
                )

        return self._clean_each(clean)

    def _clean_each(self, clean: Callable[[Path], bool]) -> list[Path]:
        """Returns the copies that are not clean afterwards."""
        failed = []
        with self._lock:
            # What a killed server left has all that its copy had, and takes the room that the next attempt needs.
            for partial in self._home.glob(sqlite.PARTIAL_COPIES):
                try:
                    partial.unlink(missing_ok=True)
                except OSError:
                    failed.append(partial)
            for path in self.paths():
                try:
                    sqlite.take_in_log(path)
                    is_clean = clean(path)
                except (OSError, ValueError, sqlite3.Error, StoreUnavailableError) as error:
                    log.warning("%s could not be cleaned: %s", path, error)
                    is_clean = not path.exists()
                if not is_clean:
                    failed.append(path)
        return failed


def _remove_session(copy: sqlite3.Connection, id: str) -> None:
    sqlite.remove_passages(copy, "session = ?", id)
    for table, column in _text_columns(copy):
        if column == "session" or (table, column) in (("sessions", "id"), ("records", "key")):
            copy.execute(f'DELETE FROM "{table}" WHERE "{column}" = ?', [id])
    copy.execute("DELETE FROM records WHERE kind = 'rule' AND instr(value, ?)", [json.dumps(id)])


def _purge_sessions(copy: sqlite3.Connection, text: UnwantedText, rewrite: Rewrite) -> None:
    copy.create_function("rewritten", 2, rewrite)
    one = "session = ? AND seq = ?"
    for session, seq in copy.execute("SELECT session, seq FROM events WHERE holds(data)").fetchall():
        copy.execute(f"UPDATE events SET data = rewritten(type, data) WHERE {one}", [session, seq])
        copy.execute(f"UPDATE events SET size = length(data) WHERE {one}", [session, seq])
        sqlite.remove_passages(copy, one, session, seq)
    for session, summary in copy.execute("SELECT id, summary FROM sessions WHERE holds(summary)").fetchall():
        fields = json.loads(summary)
        summary = json.dumps(fields | {"title": text.mask(fields["title"])}, ensure_ascii=False)
        copy.execute("UPDATE sessions SET summary = ? WHERE id = ?", [summary, session])
        sqlite.remove_passages(copy, one, session, TITLE_SEQ)
    copy.execute("UPDATE drafts SET data = rewritten(?, data)", [e.AssistantMessage.type])
    copy.execute("DELETE FROM snapshots")
    sqlite.remove_passages(copy, "start < 0")  # Those of long outputs, which may hold what no event does.


def _text_columns(copy: sqlite3.Connection) -> list[tuple[str, str]]:
    return copy.execute(
        "SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns "
        "WHERE tables.type = 'table' AND columns.type = 'TEXT'"
    ).fetchall()
