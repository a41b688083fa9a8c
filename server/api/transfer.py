"""Forks, imports and exports sessions."""

import re
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.responses import StreamingResponse

from broker.protocol import events as e
from broker.secrets.streams import masked_pieces
from broker.sessions.transfer.lines import MAX_IMPORT_BYTES
from server.dependencies import FilesDep, HistoryDep, SettingsDep, SiteDep, TransfersDep
from server.files.downloads import SANDBOX_POLICY
from server.files.uploads import RAW_BODY, received_file
from web.export import markdown, page

FORMATS = {
    "jsonl": (".moorage.jsonl", "application/jsonl"),
    "markdown": (".md", "text/markdown"),
    "html": (".html", "text/html"),
}

router = APIRouter()


class Fork(BaseModel, frozen=True, extra="forbid"):
    seq: int | None = Field(default=None, description="The last event to copy; by default, the latest.")


class ImportedSession(e.Session, frozen=True):
    notes: tuple[str, ...] = Field(description="What was left out of the file, or replaced.")


@router.post("/api/sessions/{id}/fork", status_code=201)
async def fork_session(transfers: TransfersDep, id: str, fork: Fork | None = None) -> e.Session:
    """Creates a session from another's conversation up to an event, with the files that it names."""
    return await transfers.fork(id, fork.seq if fork else None)


@router.post(
    "/api/sessions/import",
    status_code=201,
    openapi_extra=RAW_BODY,
    responses={200: {"model": ImportedSession, "description": "With `skip_known`, the session that the file became."}},
)
async def import_session(
    request: Request, response: Response, settings: SettingsDep, transfers: TransfersDep, skip_known: bool = False
) -> ImportedSession:
    """Imports the body, which is a session file of Pi's or of Moorage's, of at most 2 GB."""
    async with received_file(request, settings.home, MAX_IMPORT_BYTES) as file:
        result = await transfers.import_file(file, skip_known=skip_known)
    response.status_code = 201 if result.is_new else 200
    return ImportedSession(**dict(result.session), notes=result.notes)


@router.get(
    "/api/sessions/{id}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for _, media_type in FORMATS.values()}}},
)
async def export_session(
    history: HistoryDep,
    site: SiteDep,
    files: FilesDep,
    format: Literal["jsonl", "markdown", "html"] = "jsonl",
    plain: Annotated[bool, Query(description="Markdown without HTML, for a terminal.")] = False,
) -> Response:
    """Exports a session. `jsonl` is complete and can be imported again, and the other formats are for reading."""
    state, masker = history.state, history.queries.masker
    match format:
        case "jsonl":
            content = history.queries.export(state)
        case "markdown":
            content = masked_pieces(markdown.write(history, is_plain=plain), masker)
        case "html":
            content = masked_pieces(page.write(history, site, await files.reader(state.session)), masker)
    suffix, media_type = FORMATS[format]
    words = re.findall(r"\w+", masker.mask(state.session.title).lower())
    name = ("-".join(words)[:60].rstrip("-") or "session") + suffix
    headers = {
        "content-disposition": f"attachment; filename*=utf-8''{quote(name)}",
        "content-security-policy": SANDBOX_POLICY,
    }
    return StreamingResponse(content, media_type=media_type, headers=headers)
