"""The store's calls about records: small JSON documents, by kind and key."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from broker.store import records
from broker.store.database.reader import DatabaseReader
from broker.store.database.writer import DatabaseWriter
from broker.store.watching import Load, RecordWatchers


class RecordStore:
    """Implements `Records`. It is the base of `Store`."""

    def __init__(self, reader: DatabaseReader, writer: DatabaseWriter) -> None:
        self.watchers = RecordWatchers()
        self._reader = reader
        self._writer = writer
        self._read = reader.read

    async def records(self, kind: str) -> dict[str, Any]:
        return await self._read(lambda connection: records.of_kind(connection, kind))

    async def records_of_own_sessions(self, kind: str) -> dict[str, Any]:
        return await self._read(lambda connection: records.of_own_sessions(connection, kind))

    async def put_record(self, kind: str, key: str, value: Any) -> None:
        document = json.dumps(value)
        await self._writer.write(lambda connection: records.put(connection, kind, key, document))
        self.watchers.note_write(kind)

    async def record(self, kind: str, key: str) -> Any:
        """Returns a record's value, or None if there is no such record."""
        return await self._read(lambda connection: records.get(connection, kind, key))

    async def swap_record(self, kind: str, key: str, old: Any, new: Any) -> bool:
        """Replaces the record only if it is still `old`; None stands for no record. Says whether it is now `new`."""
        before, after = (None if each is None else json.dumps(each) for each in (old, new))
        is_stored = await self._writer.write(lambda connection: records.swap(connection, kind, key, before, after))
        self.watchers.note_write(kind)
        return is_stored

    async def delete_records(self, kind: str) -> None:
        await self._writer.write(lambda connection: records.delete_all(connection, kind))
        self.watchers.note_write(kind)

    async def update_record(self, kind: str, key: str, change: Callable[[Any], Any]) -> Any:
        """Changes a record, again if another machine was faster, and returns it. None stands for no record."""
        while True:
            old = await self.record(kind, key)
            if (new := change(old)) == old or await self.swap_record(kind, key, old, new):
                return new

    async def delete_record(self, kind: str, key: str) -> None:
        await self._writer.write(lambda connection: records.delete(connection, kind, key))
        self.watchers.note_write(kind)

    def watch_records(self, load: Load, *kinds: str) -> None:
        """In a cluster, calls `load` soon after any machine has written one of these kinds. Otherwise it never does."""
        self.watchers.add(kinds, load)

    async def tagged_records(self, kind: str) -> dict[str, tuple[str, int]]:
        return await self._read(lambda connection: records.tagged(connection, kind))

    async def record_versions(self, kinds: Sequence[str]) -> dict[str, str]:
        return await self._read(lambda connection: records.versions(connection, kinds))
