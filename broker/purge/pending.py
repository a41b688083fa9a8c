"""Keeps the purges that have begun, so that the next server can finish them. The file holds them only sealed."""

import asyncio
import logging
from pathlib import Path

from pydantic import BaseModel

from broker.secrets.vault import DecryptionError, Vault
from tools.common import durable

log = logging.getLogger(__name__)

FILE = "purge.pending"
PURPOSE = "purge"


class _Purges(BaseModel, defer_build=True):
    texts: dict[str, list[str]]


class PendingPurges:
    """Maps each text to the sessions that are being rewritten. Their index may outlast the text in their files."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE
        self._vault = Vault(home)

    async def read(self) -> dict[str, list[str]]:
        def read() -> dict[str, list[str]]:
            try:
                return _Purges.model_validate_json(self._vault.decrypt(self._path.read_text(), PURPOSE)).texts
            except FileNotFoundError:
                return {}
            except (DecryptionError, ValueError):
                log.warning("A purge was cut off, and this secrets.key does not open its record. Purge the text again.")
                self._path.unlink()
                return {}

        return await asyncio.to_thread(read)

    async def write(self, texts: dict[str, list[str]]) -> None:
        def write() -> None:
            if texts:
                durable.write(self._path, self._vault.encrypt(_Purges(texts=texts).model_dump_json(), PURPOSE).encode())
            else:
                self._path.unlink(missing_ok=True)
                durable.sync_folder(self._path.parent)

        await asyncio.to_thread(write)
