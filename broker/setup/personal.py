"""Reads and saves the person's own instructions, the AGENTS.md in the home."""

import asyncio
import os
from pathlib import Path

from pydantic import BaseModel, Field

from broker.errors import ConflictError, RequestError
from broker.setup.places import PersonalPlaces
from tools.common import text_file
from tools.common.text import MB, Text
from tools.errors import ToolError
from tools.files import disk
from tools.skills.document import encode
from tools.skills.files import tag
from tools.skills.scan import read_bytes

MAX_BYTES = 1 * MB


class OwnInstructions(BaseModel, frozen=True, defer_build=True):
    path: Text
    text: Text
    version: str = Field(description="Send it with a save, which then notices a change made elsewhere.")
    others: list[Text] = Field(description="Other tools' files of instructions, which are used while `text` is empty.")


class PersonalInstructions:
    def __init__(self, places: PersonalPlaces) -> None:
        self._places = places
        self._lock = asyncio.Lock()

    async def get(self) -> OwnInstructions:
        """Reads the instructions. Raises RequestError if the file cannot be read."""
        return await asyncio.to_thread(lambda: self._describe(self._read()))

    async def save(self, text: str, version: str | None) -> OwnInstructions:
        """Saves the instructions. Raises ConflictError if the file is no longer at that version."""
        async with self._lock:
            return await asyncio.to_thread(self._save, text, version)

    def _save(self, text: str, version: str | None) -> OwnInstructions:
        before = self._read()
        if (current := self._describe(before)).text == (text := text.replace("\r\n", "\n")):
            return current
        if version not in (None, current.version):
            raise ConflictError(
                "changed_elsewhere", "The file has changed since you opened it. Copy your text, and reload the page."
            )
        try:
            with disk.path_errors(str(self._places.own_file)):
                disk.replace(Path(os.path.realpath(self._places.own_file)), data := encode(text, like=before))
        except ToolError as error:
            raise RequestError("bad_file", str(error)) from None
        return self._describe(data)

    def _read(self) -> bytes:
        try:
            return read_bytes(self._places.own_file, MAX_BYTES) if os.path.exists(self._places.own_file) else b""
        except ToolError as error:
            raise RequestError("bad_file", str(error)) from None

    def _describe(self, data: bytes) -> OwnInstructions:
        path = self._places.own_file
        try:
            text = text_file.decode(data)
        except UnicodeError:
            raise RequestError("bad_file", f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        others = [str(each) for each in self._places.other_files if os.path.isfile(each)]
        return OwnInstructions(path=str(path), text=text, version=tag(data), others=others)
