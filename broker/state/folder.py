"""Manages a session's folder in the home: its artifacts, its processes' records and its scratch workspace."""

import asyncio
import base64
import hashlib
import io
import mimetypes
import os
import re
import secrets
import shutil
import string
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from broker.errors import NotFoundError
from tools.base.result import Artifact
from tools.common import durable
from tools.common.folders import remove_all
from tools.shell.process import Process

SESSIONS = "sessions"
TOKEN_FILE = "token"
"""In the home. The server writes it, and a restore keeps it."""
NAME_BYTES = 150
STOPPED_AT_ONCE = 32


def new_id(length: int) -> str:
    """Returns a random id of lower-case letters and digits, which is safe in URLs, file names and every API."""
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


def new_call_id() -> str:
    return new_id(9)  # Mistral takes no other length.


def job_id_for(command: str) -> str:
    """Names the job of a `shell` command after that command's id, so that it is known before the job is logged."""
    return hashlib.sha256(command.encode()).hexdigest()[:9]


def sessions_in(home: Path) -> Path:
    return home / SESSIONS


def memory_in(home: Path) -> Path:
    return home / "memory"


class SessionFolder:
    def __init__(self, home: Path, session: str) -> None:
        self.session = session
        self.path = sessions_in(home) / session
        self.from_home = f"{SESSIONS}/{session}"
        """The folder's path relative to the home, by which a path into it is recognised in a text."""
        self.artifacts = self.path / "artifacts"
        self.outputs = self.path / "processes"
        self.fitted = self.path / "fitted"
        """Caches pictures as they are sent to models."""
        self.temporary = self.path / "tmp"
        """What a sandbox shows as /tmp."""
        self.scratch = self.path / "tour"
        self.memory = self.path / "memory"
        """Holds the memory as it was at the session's start."""

    def process(self, id: str) -> Process:
        if not id.isalnum():
            raise NotFoundError("There is no such job.")
        return Process(self.outputs / id)

    async def processes(self) -> list[Process]:
        return await asyncio.to_thread(lambda: [Process(folder) for folder in self.outputs.glob("*")])

    def has_live_process(self) -> bool:
        """Says whether a command, its leftovers or the desktop still run. Call it in a thread."""
        controls = (*self.outputs.glob("*/control"), *self.path.glob("desktop/*/*/control"))
        return any(Process(control.parent).is_supervised() for control in controls)

    async def stop_processes(self) -> None:
        """Stops the session's processes, a batch at a time: one may be slow to end, and each takes a thread."""
        processes = await self.processes()
        for start in range(0, len(processes), STOPPED_AT_ONCE):
            await asyncio.gather(*(process.stop() for process in processes[start : start + STOPPED_AT_ONCE]))

    async def save(self, name: str, content: bytes | BinaryIO, media_type: str | None = None) -> Artifact:
        """Stores an artifact under a new name that ends in a safe form of `name`."""
        return await asyncio.to_thread(self.write, name, content, media_type)

    def write(self, name: str, content: bytes | BinaryIO, media_type: str | None = None) -> Artifact:
        """Does what `save` does, for code that already runs in a thread."""
        plain = re.sub(r"[^\w.+-]+", "_", PurePosixPath(name.replace("\\", "/")).name)
        unique = f"{_prefix_for(content)}-{plain.encode()[-NAME_BYTES:].decode(errors='ignore') or 'file'}"
        durable.make_folders(self.artifacts)
        with durable.replacing(self.artifacts / unique) as file:
            shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
        return Artifact(name=unique, media_type=media_type or _media_type(unique))

    async def artifact(self, name: str) -> Artifact:
        def find() -> Artifact:
            if "/" in name or not os.path.isfile(self.artifacts / name):
                raise NotFoundError(f"This session has no file named {name[:200]!r}.")
            return Artifact(name=name, media_type=_media_type(name))

        return await asyncio.to_thread(find)

    async def make_scratch(self) -> str:
        """Makes a workspace that is deleted with the session, and returns its path."""

        def make() -> str:
            durable.make_folders(self.scratch)
            return os.path.realpath(self.scratch)

        return await asyncio.to_thread(make)

    async def is_scratch(self, workspace: str) -> bool:
        return workspace == await asyncio.to_thread(os.path.realpath, self.scratch)

    async def remove(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(remove_all, self.path)
            await asyncio.to_thread(durable.sync_folder, self.path.parent)


def is_named_after(name: str, content: bytes) -> bool:
    """Says whether an artifact's name shows that it was saved with this content. An upload's name never does."""
    return name.startswith(f"{_prefix_for(content)}-")


def _prefix_for(content: bytes | BinaryIO) -> str:
    """Returns the start of an artifact's name. Equal bytes get the same one, so a repeated picture is recognised."""
    if not isinstance(content, bytes):
        return new_id(8)
    return base64.b32encode(hashlib.sha256(content).digest())[:8].decode().lower()


def _media_type(name: str) -> str:
    # The standard table learns of WebP only in Python 3.13.
    return (
        "image/webp" if name.lower().endswith(".webp") else mimetypes.guess_type(name)[0] or "application/octet-stream"
    )
