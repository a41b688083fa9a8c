"""Remembers which credentials have been revoked, outside the database, so that restoring that revives none."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from broker.store.backup import REVOKED
from tools.common import durable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RevokedCredentials:
    """An empty file in the home for each, named by its digest. All of it blocks."""

    home: Path

    def has(self, credential: str) -> bool:
        return self._path(credential).exists()

    def add(self, credential: str) -> None:
        path = self._path(credential)
        try:
            durable.make_folders(path.parent)
            durable.write(path, b"")
        except OSError as error:  # A full disk must not keep a credential in force.
            log.warning("A revocation could not be noted in %s, so a restore may undo it: %s", path.parent, error)

    def discard(self, credential: str) -> None:
        with suppress(OSError):
            self._path(credential).unlink()

    def _path(self, credential: str) -> Path:
        return self.home / REVOKED / hashlib.sha256(credential.encode()).hexdigest()
