"""Finds out where a text is, and which providers have been sent it."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from broker.protocol import events as e
from broker.purge import files
from broker.purge.events import EventRewriter
from broker.purge.text import PurgedText
from broker.state.folder import SessionFolder
from broker.store import Store

SENT = frozenset(kind.type for kind in e.STORED.values() if kind.traits.to_model) | {e.PrefixSet.type}
CHARGED = frozenset(kind.type for kind in e.STORED.values() if issubclass(kind, e.Charge))

UNREACHABLE = (
    "Files in workspaces and in a sandbox's /tmp, your instructions and skills, and git's history",
    "Checkpoints, which keep earlier versions of workspace files",
    "Backups, exports, the server's log, and notifications that have been sent",
    "Pictures and other binary artifacts",
    "Open terminals, the agent's browser profile, and whatever a program prints from now on",
    "Unsent drafts in your browsers",
    "Blocks that the disk has freed but not yet overwritten",
)
UNREACHABLE_IN_POSTGRES = "PostgreSQL's own log, its write-ahead log, its old statistics and its replicas"


class SessionFinding(BaseModel, defer_build=True):
    id: str
    title: str
    first: int | None = Field(description="The seq of the first event that holds the text.")
    events: int
    files: int = Field(description="Outputs and text artifacts.")


class PurgeReport(BaseModel, defer_build=True):
    """Where a text is, or was. It never holds the text itself."""

    sessions: list[SessionFinding]
    memories: list[str] = Field(description="The paths of the memory files that hold it.")
    rules: int = Field(description="How many stored rules hold it. A purge revokes them.")
    schedules: int = Field(description="How many schedules hold it. One whose prompt or command does is paused.")
    webhooks: int = Field(default=0, description="How many webhooks hold it. A purge pauses them.")
    providers: list[str] = Field(description="The ids of the providers that were asked after it had appeared.")
    kept: list[str] = Field(description="Where it was found and stays.")
    unreachable: list[str] = Field(description="Where a purge does not look.")
    waiting_for: list[str] = Field(default=[], description="The machines that did not answer. A purge waits for them.")


@dataclass
class SessionSurvey:
    """What one session holds of the text. `look` can be repeated, and then reads only the newer events."""

    id: str
    text: PurgedText
    seqs: list[int] = field(default_factory=list)
    kept_events: int = 0
    """How many events hold it in an id, a name or a path."""
    files: int = 0
    terminals: list[str] = field(default_factory=list)
    models: set[str | None] = field(default_factory=set)
    """The models that were asked afterwards. None stands for the session's own."""
    is_sendable: bool = False
    read_to: int = 0

    async def look(self, store: Store, folder: SessionFolder) -> bool:
        """Returns whether there is something to remove that no earlier look has found."""
        known, paths = len(self.seqs), await asyncio.to_thread(files.holding, folder, self.text)
        self.files = max(self.files, len(paths))
        self.terminals = await asyncio.to_thread(files.terminals_holding, folder, self.text)
        draft = await store.scan(self.id, self.read_to, self._visit)
        is_in_draft = draft is not None and EventRewriter(self.text)(e.AssistantMessage.type, draft) != draft
        return len(self.seqs) > known or bool(paths) or is_in_draft

    def _visit(self, seq: int, type: str, data: str) -> None:
        if seq <= self.read_to:
            return
        self.read_to = seq
        if self.text.is_in_json(data):
            rewritten = EventRewriter(self.text)(type, data)
            self.seqs += [seq] * (rewritten != data)
            self.kept_events += self.text.is_in_json(rewritten)
            self.is_sendable |= type in SENT
        if self.is_sendable:
            with suppress(ValueError, KeyError):
                self._note_request(type, data)

    def _note_request(self, type: str, data: str) -> None:
        if type in CHARGED:
            self.models.add(json.loads(data)["model"])
        elif type == e.FellBack.type:
            self.models.add(json.loads(data)["failed_model"])
        elif type == e.TurnEnded.type and json.loads(data)["reason"] != "done":  # A refused request has no charge.
            self.models.add(None)
