"""Implements `Database` for SQLite."""

import shutil
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, column, create_engine, event, func, select, table, text

from broker.errors import StartupError, StoreUnavailableError
from broker.store.database.base import READERS, DatabaseSpace, StillReadError, after_the_last_passage, trigrams
from broker.store.database.tables import passages
from tools.common import durable
from tools.common.folders import size_of
from tools.common.text import human_size

FILE = "moorage.db"
WAL_BYTES_KEPT = 16 * 2**20
COPIES = f"{FILE}.*.bak"
PARTIAL_COPIES = f"{FILE}*.partial"
COPIES_KEPT = 2
PAGES_AT_ONCE = 256
MAX_INDEX_LEVELS = 500
"""Up to SQLite 3.40, each full merge adds a level or two to the index, which at 2,000 counts as corrupt."""
WRITES = "moorage_writes"
"""The execution option of a connection that writes."""

_index = table("passage_index", column("rowid"), column("passage_index"))
_postings = table("passage_index_postings", column("term"), column("doc"))
_LET_SHRINK = "PRAGMA auto_vacuum = INCREMENTAL"
_MERGE = "INSERT INTO passage_index (passage_index, rank) VALUES ('merge', ?)"
_ADD = text("INSERT INTO passage_index (rowid, folded) VALUES (:id, :folded)")
_REMOVE = text("INSERT INTO passage_index (passage_index, rowid, folded) VALUES ('delete', :id, :folded)")


class SQLite:
    ping_seconds: float | None = None

    def __init__(self, home: Path) -> None:
        self._path = home / FILE
        self.name = str(self._path)
        if sqlite3.sqlite_version_info < (3, 34):
            raise StartupError(f"This Python has SQLite {sqlite3.sqlite_version}; Moorage needs 3.34 or later.")
        self.engine = create_engine(
            URL.create("sqlite", database=self.name), pool_size=READERS + 1, pool_use_lifo=True, hide_parameters=True
        )
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)

    def connect_writer(self) -> Connection:
        # SQLite gives its side files the mode of this one.
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        is_new = is_blank(self._path.parent)
        connection = self.engine.execution_options(**{WRITES: True}).connect()
        if is_new:  # Later on, only a VACUUM can turn it on.
            _driver(connection).execute(_LET_SHRINK)
        return connection

    def new_passage_ids(self, connection: Connection, count: int) -> Sequence[int]:
        return after_the_last_passage(connection, count)

    def prepare(self, connection: Connection) -> None:
        # SQLAlchemy would begin a transaction, inside which the mode cannot change.
        _driver(connection).execute("PRAGMA journal_mode = WAL")

    def back_up_before_migration(self, revision: str) -> None:
        copy(self._path, self._path.with_name(f"{FILE}.{revision}.bak"))
        for old in sorted(self._path.parent.glob(COPIES), key=lambda it: (it.stat().st_mtime, it))[:-COPIES_KEPT]:
            old.unlink()

    def allow_shrinking(self, connection: Connection) -> None:
        if not _pragma(_driver(connection), "auto_vacuum"):
            self.rebuild(connection)

    def size(self, connection: Connection) -> int:
        return int(connection.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")))

    def space(self, connection: Connection) -> DatabaseSpace:
        driver = _driver(connection)
        used = (_pragma(driver, "page_count") - _pragma(driver, "freelist_count")) * _pragma(driver, "page_size")
        files = size_of(self._path) + size_of(self._path.with_name(f"{FILE}-wal"))
        return DatabaseSpace(used, max(files - used, 0))

    def shrink(self, connection: Connection, is_first_step: bool) -> bool:
        """Merges the index, in which a deletion only adds entries, and then cuts the free pages off the file."""
        driver = _driver(connection)
        with _as_unavailable_error("shrunk"):
            changes, free = driver.total_changes, _pragma(driver, "freelist_count")
            merges_all = is_first_step and _index_levels(driver) < 2 * MAX_INDEX_LEVELS
            driver.execute(_MERGE, [-PAGES_AT_ONCE if merges_all else PAGES_AT_ONCE])
            if driver.total_changes - changes > 1:
                return True
            driver.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")  # `execute` may stop after one page.
            if 0 < _pragma(driver, "freelist_count") < free:
                return True
            _try_to_empty_log(driver)
            return False

    def rebuild(self, connection: Connection, gives_way: Callable[[], bool] | None = None) -> None:
        driver = _driver(connection)
        with _as_unavailable_error("rebuilt"):
            _require_free_space(self._path.parent, 2 * self.space(connection).used)
            try:
                _vacuum(driver, gives_way)
            except sqlite3.Error:
                _try_to_empty_log(driver)  # Or it would keep the space that the attempt took.
                raise
            is_busy, *_ = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise StillReadError

    def create_index(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            "CREATE VIRTUAL TABLE passage_index USING "
            "fts5(folded, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')"
        )
        connection.exec_driver_sql(
            "CREATE VIRTUAL TABLE passage_index_postings USING fts5vocab(passage_index, instance)"
        )

    def index(self, connection: Connection, folded: Mapping[int, str]) -> None:
        connection.execute(_ADD, _padded(folded))

    def unindex(self, connection: Connection, folded: Mapping[int, str]) -> None:
        connection.execute(_REMOVE, _padded(folded))

    def may_contain(self, term: str) -> ColumnElement[bool]:
        if len(term) < 3:
            starts_so = _postings.c.term.between(term, term + chr(sys.maxunicode) * 2)
            return passages.c.id.in_(select(_postings.c.doc).where(starts_so))
        query = " ".join('"' + gram.replace('"', '""') + '"' for gram in trigrams(term))
        return passages.c.id.in_(select(_index.c.rowid).where(_index.c.passage_index.match(query)))

    def position(self, term: str) -> ColumnElement[Any]:
        return func.instr(passages.c.folded, term)


def is_blank(home: Path) -> bool:
    """Returns whether the home's database file is missing or empty."""
    return not ((home / FILE).exists() and (home / FILE).stat().st_size)


def copy(source: Path, target: Path) -> None:
    """Makes a consistent copy of a database, even while it is being written to."""
    with durable.temporary(target.parent, name=f"{target.name}.partial") as partial:
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(partial)) as duplicate:
            original.backup(duplicate)
        durable.publish(partial, target)


def take_in_log(path: Path) -> None:
    """Moves a write-ahead log that a killed server has left into its database. Raises if that is still in use."""
    log = path.with_name(f"{path.name}-wal")
    if log.exists():
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as driver:
            _try_to_empty_log(driver)
        if log.exists():  # The last connection to close removes it.
            raise StoreUnavailableError("Another program has it open.")


@contextmanager
def rewriting(path: Path, gives_way: Callable[[], bool]) -> Iterator[sqlite3.Connection]:
    """Yields a duplicate of a database that is not in use. Changed and rebuilt, it then takes that one's place."""
    _require_free_space(path.parent, 2 * path.stat().st_size)
    with durable.temporary(path.parent, name=f"{path.name}.partial") as partial:
        partial.touch(0o600)
        shutil.copyfile(path, partial)
        with closing(sqlite3.connect(partial, isolation_level=None)) as driver:
            driver.set_progress_handler(gives_way, 5_000)
            driver.execute("PRAGMA journal_mode = OFF")  # A journal would be one more file with the old content.
            driver.execute("BEGIN")
            yield driver
            driver.execute("COMMIT")
            _vacuum(driver, gives_way)
        with partial.open("rb") as file:
            durable.sync(file.fileno())
        shutil.copystat(path, partial)  # Its age decides which copies are kept. This fails if it was deleted meanwhile.
        durable.publish(partial, path)


def remove_passages(driver: sqlite3.Connection, where: str, *values: object) -> None:
    """Removes the passages that meet a condition, from the index too."""
    driver.execute(
        "INSERT INTO passage_index (passage_index, rowid, folded) "
        f"SELECT 'delete', id, folded || '  ' FROM passages WHERE {where}",
        values,
    )
    driver.execute(f"DELETE FROM passages WHERE {where}", values)


def _require_free_space(home: Path, needed: int) -> None:
    """Refuses a rebuild that would only fill the disk for every other program, again at each attempt."""
    with suppress(OSError):
        disk = shutil.disk_usage(home)
        if disk.total and disk.free < needed:  # Some shared folders tell no sizes.
            raise StoreUnavailableError(f"The database cannot be rebuilt without {human_size(needed)} free on disk.")


def _vacuum(driver: sqlite3.Connection, gives_way: Callable[[], bool] | None) -> None:
    with _setting(driver, "temp_store", 1):  # In a file, since the new copy may not fit into memory.
        driver.set_progress_handler(gives_way, 5_000)
        try:
            _clean_index(driver)
            driver.execute(_LET_SHRINK)
            driver.execute("VACUUM")
        finally:
            driver.set_progress_handler(None, 0)


def _try_to_empty_log(driver: sqlite3.Connection) -> None:
    """Empties the write-ahead log. If a reader is in the way, a later checkpoint cuts the files."""
    with _setting(driver, "busy_timeout", 100):
        driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _clean_index(driver: sqlite3.Connection) -> None:
    """Rids the index of all deleted terms."""
    if _index_levels(driver) < MAX_INDEX_LEVELS:
        driver.execute("INSERT INTO passage_index (passage_index) VALUES ('optimize')")
        return
    with driver:
        driver.execute("BEGIN IMMEDIATE")
        driver.execute("INSERT INTO passage_index (passage_index) VALUES ('delete-all')")
        driver.execute("INSERT INTO passage_index (rowid, folded) SELECT id, folded || '  ' FROM passages ORDER BY id")


def _index_levels(driver: sqlite3.Connection) -> int:
    """Reads the number of levels from FTS5's structure record, where it is a varint after four bytes."""
    high, low = driver.execute("SELECT block FROM passage_index_data WHERE id = 10").fetchone()[0][4:6]
    return int(high if high < 0x80 else (high & 0x7F) << 7 | low)


def _pragma(driver: sqlite3.Connection, name: str) -> int:
    return int(driver.execute(f"PRAGMA {name}").fetchone()[0])


@contextmanager
def _setting(driver: sqlite3.Connection, name: str, value: int) -> Iterator[None]:
    before = _pragma(driver, name)
    driver.execute(f"PRAGMA {name} = {value}")
    try:
        yield
    finally:
        driver.execute(f"PRAGMA {name} = {before}")


@contextmanager
def _as_unavailable_error(done: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreUnavailableError(f"The database cannot be {done}: {error}.") from None


def _padded(folded: Mapping[int, str]) -> list[dict[str, Any]]:
    """Adds two spaces to each passage, so that every character starts a trigram and short terms match as prefixes."""
    return [{"id": id, "folded": passage + "  "} for id, passage in folded.items()]


def _configure(driver: sqlite3.Connection, _: object) -> None:
    driver.isolation_level = None
    driver.execute("PRAGMA synchronous = FULL")
    driver.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the disk's own cache
    driver.execute("PRAGMA temp_store = MEMORY")  # reading must go on when the disk is full
    driver.execute("PRAGMA secure_delete = ON")
    driver.execute(f"PRAGMA journal_size_limit = {WAL_BYTES_KEPT}")


def _begin(connection: Connection) -> None:
    """Begins a transaction. The driver alone would run reads and schema changes outside it."""
    if _driver(connection).in_transaction:  # a commit that failed can leave it open
        connection.exec_driver_sql("ROLLBACK")
    # A write that follows a read would fail, and not wait, if a standalone run had written in between.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get(WRITES) else "BEGIN")


def _driver(connection: Connection) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver
