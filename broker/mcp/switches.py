"""Remembers which MCP servers the person has switched off for which project."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

from broker.store import Store
from tools.extensions.mcp.credentials import ServerId

RECORDS = "mcp_off"


class Switches:
    """Keeps each switch as a record of its own, so that two changes at once both hold."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._off: set[tuple[str, ServerId]] = set()

    @classmethod
    async def open(cls, store: Store) -> "Switches":
        self = cls(store)
        await self.load()
        return self

    async def load(self) -> None:
        records = (await self._store.records(RECORDS)).values()
        self._off = {(each["project"], ServerId(**each["server"])) for each in records}

    def is_off(self, project: str, server: ServerId) -> bool:
        return (self._store.projects.key(project), server) in self._off

    async def switch(self, project: str, server: ServerId, *, is_on: bool) -> None:
        project = self._store.projects.key(project)
        record = {"project": project, "server": asdict(server)}
        key = switch_id(record)
        if is_on:
            await self._store.delete_record(RECORDS, key)
            self._off.discard((project, server))
        else:
            await self._store.put_record(RECORDS, key, record)
            self._off.add((project, server))


async def remove_below(store: Store, prefix: str) -> None:
    """Removes the switches of the projects whose names start so."""
    for key, record in (await store.records(RECORDS)).items():
        if store.projects.shown(record["project"]).startswith(prefix):
            await store.delete_record(RECORDS, key)


def switch_id(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:32]
