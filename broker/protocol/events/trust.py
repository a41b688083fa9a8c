"""Defines what a question of the kind `trust` shows, and the event for when nobody is there to be asked."""

import hashlib
import json
from collections.abc import Mapping

from pydantic import BaseModel, Field

from broker.protocol.events.base import EventTraits, StoredEvent
from tools.common.text import Text, shorten

SHOWN_FILE_CHARACTERS = 20_000


class TrustFile(BaseModel, frozen=True):
    """A file that an item would run."""

    path: Text
    digest: Text
    text: Text = Field(description="Its content. The middle of a long file is left out, and that is said there.")
    changed: bool = Field(default=False, description="Whether it differs from when the person was last asked.")


class TrustItem(BaseModel, frozen=True):
    """Something that a repository would run or pull in."""

    kind: Text = Field(description="What it is, such as `Hooks` or `MCP server`.")
    name: Text = Field(description="Which one it is, such as a path in the repository.")
    text: Text = Field(description="What it would run or pull in.")
    files: tuple[TrustFile, ...] = ()
    digest: Text = Field(description="Identifies its whole content. An answer holds for as long as it is the same.")
    changed: bool = Field(default=False, description="Whether the person was asked about an earlier version.")

    @classmethod
    def of(cls, kind: str, name: str, text: str, files: Mapping[str, bytes] | None = None) -> "TrustItem":
        """Makes an item. With paths that are relative to the workspace, it is the same in every worktree."""
        shown = tuple(
            TrustFile(path=path, digest=hashlib.sha256(data).hexdigest(), text=_as_text(data))
            for path, data in sorted((files or {}).items())
        )
        content = json.dumps([kind, name, text, [(file.path, file.digest) for file in shown]])
        return cls(kind=kind, name=name, text=text, files=shown, digest=hashlib.sha256(content.encode()).hexdigest())


class TrustSkipped(StoredEvent, frozen=True):
    """Nobody was there to trust what the repository would run, so the turn goes on without it."""

    type = "trust_skipped"
    traits = EventTraits(copied=(), to_model=False, shown=True, searched=())

    question: Text = Field(description="The id that the question would have had.")
    names: tuple[Text, ...]


def _as_text(data: bytes) -> str:
    if b"\0" in data:
        return f"[{len(data):,} bytes that are not text]"
    return shorten(data.decode("utf-8-sig", "replace").replace("\r\n", "\n"), SHOWN_FILE_CHARACTERS)
