"""Stores the shared files in the database: a record for each, with its tag and its content.

A removed file keeps a record with an empty tag. So a database that lacks a file never makes a machine remove it.
"""

import base64
from dataclasses import dataclass
from typing import Any

from broker.shared_files.folders import MAX_FILES, FileContent, NotSharedError
from broker.store import Store
from broker.store.records import FILES
from tools.common.text import MB, human_size

MAX_TOTAL_BYTES = 100 * MB
REMOVED = ""


@dataclass(frozen=True)
class StoredFile:
    record: Any
    content: FileContent | None


class StoredFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._index: dict[str, tuple[str, int]] = {}

    async def tags(self) -> dict[str, str]:
        self._index = await self._store.tagged_records(FILES)
        return {key: tag for key, (tag, _) in self._index.items() if tag != REMOVED}

    async def read(self, key: str) -> StoredFile:
        tag, data = (record := await self._store.record(FILES, key)) or (REMOVED, "")
        return StoredFile(record, None if tag == REMOVED else FileContent(base64.b64decode(data), tag.endswith("x")))

    async def replace(self, key: str, old: StoredFile, new: FileContent | None) -> bool:
        """Stores a file only if it is still `old`, and says whether it was. Raises NotSharedError."""
        tag, data = (new.tag, base64.b64encode(new.data).decode()) if new else (REMOVED, "")
        if new and not (old.content and len(new.data) <= len(old.content.data)):
            self._require_room(key, len(data))
        if is_stored := await self._store.swap_record(FILES, key, old.record, [tag, data]):
            self._index[key] = tag, len(data)
        return is_stored

    async def forget_removed(self) -> None:
        """Bounds the records of removed files. A machine that was away all the while brings such a file back."""
        for key in [key for key, (tag, _) in self._index.items() if tag == REMOVED][MAX_FILES:]:
            await self._store.swap_record(FILES, key, [REMOVED, ""], None)

    def _require_room(self, key: str, size: int) -> None:
        others = [each for other, (tag, each) in self._index.items() if tag != REMOVED and other != key]
        if len(others) >= MAX_FILES or (sum(others) + size) * 3 / 4 > MAX_TOTAL_BYTES:
            raise NotSharedError(f"At most {MAX_FILES:,} files and {human_size(MAX_TOTAL_BYTES)} are shared")
