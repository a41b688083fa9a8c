"""Stores what the person should be told that is neither a turn's end nor a question. The server sends it."""

import asyncio
import time

from pydantic import BaseModel, Field

from tools.base.service import Records

RECORD_KIND = "alert"


class Alert(BaseModel, frozen=True, defer_build=True):
    title: str
    text: str
    path: str
    """The page that it opens, such as `/settings`."""
    at: float = Field(default_factory=time.time)


class Alerts:
    def __init__(self, records: Records) -> None:
        self.changed = asyncio.Event()
        self._records = records
        records.watch_records(self._note_change, RECORD_KIND)

    async def add(self, key: str, alert: Alert) -> None:
        """Stores an alert, unless one with this key is there. So a step that a crash cut off can repeat the call."""
        await self._records.swap_record(RECORD_KIND, key, None, alert.model_dump())
        self.changed.set()

    async def remove(self, key: str) -> None:
        """Takes back an alert that has been dealt with, if there is one. Its key can then be used again."""
        await self._records.delete_record(RECORD_KIND, key)
        self.changed.set()

    async def find(self, key: str) -> Alert | None:
        record = await self._records.record(RECORD_KIND, key)
        return Alert(**record) if record else None

    async def all(self) -> dict[str, Alert]:
        return {key: Alert(**record) for key, record in (await self._records.records(RECORD_KIND)).items()}

    async def _note_change(self) -> None:
        self.changed.set()
