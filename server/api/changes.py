"""Reports what a session has changed in its workspace, and what a rewind would change."""

import asyncio
from collections.abc import Iterable
from itertools import filterfalse
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from broker.protocol.events import END_OF_LOG
from broker.workspaces.checkpoints.capture import LeftOutReason
from broker.workspaces.checkpoints.net_changes import Author, NetChange, Obstacle
from broker.workspaces.checkpoints.undo import is_picked
from server.api.paging import NextOffset, PageDep
from server.dependencies import ChangesDep, QueriesDep
from server.files.downloads import file_response
from tools.common.text import valid

Seq = Annotated[int, Path(ge=1, lt=END_OF_LOG)]
Turn = Annotated[int | None, Query(ge=1, lt=END_OF_LOG, description="One of `turns`; without it, the whole session.")]

router = APIRouter()


class ChangedFile(BaseModel):
    path: str
    kind: Literal["added", "deleted", "modified"]
    added: int | None = Field(description="In lines; null for a binary file.")
    removed: int | None
    author: Author = Field(description="How sure it is that the session made the change.")
    obstacle: Obstacle | None = Field(description="Why the change cannot be taken back.")
    note: str | None = Field(description="Why the author is in doubt, or the two branches of a `switch`.")


class Changes(BaseModel):
    turns: list[int] = Field(description="The seq at which each turn that changed files began.")
    since: int | None = Field(description="The `seq` for a `revert` of these files.")
    files: list[ChangedFile]
    left_out: dict[str, LeftOutReason]
    note: str | None = Field(description="Why checkpoints are off or missing.")
    next_offset: NextOffset


class RewindPreview(BaseModel):
    prompts: int = Field(description="How many of the person's messages would be set aside.")
    files: list[ChangedFile] = Field(description="The changes that restoring the files would make.")
    left: list[ChangedFile] = Field(description="The files that would stay: by default, or because of an `obstacle`.")
    note: str | None = Field(description="Why files cannot be put back.")
    neighbours: list[str] = Field(description="The ids of other sessions that are working in this folder.")
    next_offset: NextOffset


@router.get("/api/sessions/{id}/changes")
async def list_changes(queries: QueriesDep, changes: ChangesDep, page: PageDep, id: str, turn: Turn = None) -> Changes:
    found = await changes.review(await queries.state(id), turn)

    def describe() -> Changes:
        return Changes(
            turns=page.of(found.turns),
            since=found.since,
            files=_described(page.of(found.changes)),
            left_out={valid(path): found.left_out[path] for path in page.of(sorted(found.left_out))},
            note=found.note,
            next_offset=page.next_offset(found.turns, found.changes, found.left_out),
        )

    return await asyncio.to_thread(describe)


@router.get("/api/sessions/{id}/changes/patch", response_class=Response)
async def download_patch(queries: QueriesDep, changes: ChangesDep, id: str, turn: Turn = None) -> Response:
    """Returns the changes as a patch for `git apply`, including binary files."""
    file = await changes.patch(await queries.state(id), turn)
    return await file_response(file, "changes.patch", caching="no-store", save=True)


@router.get("/api/sessions/{id}/rewind/{seq}")
async def preview_rewind(queries: QueriesDep, changes: ChangesDep, page: PageDep, id: str, seq: Seq) -> RewindPreview:
    """Returns what the command `rewind` would do, without doing it."""
    preview = await changes.preview_rewind(await queries.state(id), seq)
    files, left = list(filter(is_picked, preview.files.changes)), list(filterfalse(is_picked, preview.files.changes))
    return RewindPreview(
        prompts=preview.prompts,
        files=await asyncio.to_thread(_described, page.of(files)),
        left=await asyncio.to_thread(_described, page.of(left)),
        note=preview.files.note,
        neighbours=[session.id for session in page.of(preview.neighbours)],
        next_offset=page.next_offset(files, left, preview.neighbours),
    )


def _described(changes: Iterable[NetChange]) -> list[ChangedFile]:
    return [
        ChangedFile(
            path=change.name,
            kind=change.kind,
            added=change.added,
            removed=change.removed,
            author=change.author,
            obstacle=change.obstacle,
            note=change.note or None,
        )
        for change in changes
    ]
