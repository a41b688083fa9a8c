"""Reads a session for a guest. All that a link shows comes through here, already chosen and masked."""

import asyncio
import os
from dataclasses import dataclass, replace
from typing import BinaryIO

from broker.errors import NotFoundError
from broker.protocol import events as e
from broker.secrets.events import masked
from broker.sessions.queries import MESSAGES, SessionQueries
from broker.sessions.transfer.files import is_portable, open_regular
from broker.sharing.excerpts import GuestExcerpt
from broker.sharing.links import Share
from broker.sharing.scan import KeyScanner
from broker.state.folder import is_named_after
from broker.state.session import State
from tools.base.result import Artifact
from tools.common.text import MB

PAGE_MESSAGES = 40
MAX_PICTURE_BYTES = 50 * MB


@dataclass(frozen=True)
class GuestPage:
    entries: list[e.LogEntry]
    jobs: dict[str, e.JobStarted]
    """The starts of the jobs that end among the entries, as far as a guest may see them."""
    older: int | None
    """The `before` of the previous page, or None at the start."""
    replaces_all: bool = False


class GuestQueries:
    def __init__(self, queries: SessionQueries, scanner: KeyScanner) -> None:
        self._queries = queries
        self._scanner = scanner

    async def state(self, share: Share) -> State:
        return await self._queries.readable_state(share.session)

    async def text(self, state: State, text: str) -> str:
        """Masks a text that is not an event's, such as the title."""
        return await asyncio.to_thread((await self._scanner.masker(state)).mask, text)

    async def page(self, state: State, *, before: int | None = None, limit: int = PAGE_MESSAGES) -> GuestPage:
        page = await self._queries.messages(state, limit=limit, before=before)
        excerpt, masker = GuestExcerpt(self._queries.folder(state.id)), await self._scanner.masker(state)
        ended = [entry for entry in page.entries if isinstance(entry.event, e.JobEnded)]
        starts = await self._job_starts(state, ended)

        def choose(entries: list[e.LogEntry]) -> list[e.LogEntry]:
            return [replace(kept, event=masked(kept.event, masker)) for it in entries if (kept := excerpt.of(it))]

        entries, starts = await asyncio.to_thread(lambda: (choose(page.entries), choose(starts)))
        jobs = {it.event.job: it.event for it in starts if isinstance(it.event, e.JobStarted)}
        return GuestPage(entries, jobs, page.older)

    async def since(self, state: State, seen: int) -> GuestPage:
        """Returns the messages that are new or changed for a guest who has the events up to `seen`."""
        if not await self._queries.entries(state.id, after=seen, limit=1, types=[e.Rewound, e.Purged]):
            newer = await self._queries.live_entries(state, after=seen, limit=PAGE_MESSAGES, types=MESSAGES)
            page = await self.page(state, limit=len(newer) + 1)
            if (page.older or 0) <= seen:
                return page
        return replace(await self.page(state), replaces_all=True)

    async def picture(self, share: Share, seq: int, index: int) -> BinaryIO:
        """Opens a picture of a message or a result that the guest sees. Raises NotFoundError."""
        state = await self.state(share)
        page = await self.page(state, before=seq + 1, limit=1)
        for entry in page.entries:
            if entry.seq == seq and index < len(pictures := pictures_of(entry.event)):
                shown_at = max(entry.at, share.created_at).timestamp()
                if file := await asyncio.to_thread(self._open_unchanged, state, pictures[index].name, shown_at):
                    return file
        raise NotFoundError("There is no such picture.")

    def _open_unchanged(self, state: State, name: str, shown_at: float) -> BinaryIO | None:
        """Opens an artifact, unless a command has put something else in its place."""
        path = f"artifacts/{name}"
        if not (is_portable(path) and (file := open_regular(self._queries.folder(state.id).path / path))):
            return None
        if os.fstat(file.fileno()).st_ctime <= shown_at or is_named_after(name, file.read(MAX_PICTURE_BYTES)):
            file.seek(0)
            return file
        file.close()
        return None

    async def _job_starts(self, state: State, ends: list[e.LogEntry]) -> list[e.LogEntry]:
        wanted = {entry.event.job for entry in ends if isinstance(entry.event, e.JobEnded)}
        found, before = list[e.LogEntry](), ends[-1].seq if ends else 0
        while len(found) < len(wanted) and (
            starts := await self._queries.live_entries(
                state, before=before, limit=PAGE_MESSAGES, types=[e.JobStarted], newest=True
            )
        ):
            found += [it for it in starts if isinstance(it.event, e.JobStarted) and it.event.job in wanted]
            before = starts[0].seq
        return found


def pictures_of(event: e.StoredEvent) -> list[Artifact]:
    if isinstance(event, e.UserMessage):
        return [file for file in event.attachments if file.is_picture]
    return list(event.pictures) if isinstance(event, e.ToolResult) else []
