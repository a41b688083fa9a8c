"""Serves the Changes tab, its diffs and pictures, and the form that confirms a rewind."""

import asyncio
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.responses import HTMLResponse, Response

from broker.errors import NotFoundError
from broker.sessions.git.differences import Scope
from broker.workspaces.files.media_types import media_type
from server.api.changes import Seq, Turn
from server.dependencies import ChangesDep, GitDep, HistoryDep, OwnSessionDep, QueriesDep, SiteDep
from server.files.downloads import CACHE_FOREVER, SANDBOX_POLICY
from tools.common.text import Text
from web.changes import diff, panel, rewind
from web.links import SessionLinks

BLOB = "^[0-9a-f]{40}$"

Blob = Annotated[str | None, Query(pattern=BLOB)]
Name = Annotated[Text, Query(max_length=4096)]

router = APIRouter(include_in_schema=False)


@router.get("/s/{id}/changes")
async def changes_tab(
    queries: QueriesDep,
    changes: ChangesDep,
    git: GitDep,
    site: SiteDep,
    id: str,
    turn: Turn = None,
    scope: Scope | None = None,
) -> Response:
    state = await queries.state(id)
    links = SessionLinks(site.base, id, state.workspace)
    return HTMLResponse(await panel.render(queries, changes, git, links, state, turn, scope))


@router.get("/s/{id}/changes/diff")
async def file_diff(
    queries: QueriesDep,
    changes: ChangesDep,
    site: SiteDep,
    id: str,
    path: Name,
    old: Blob = None,
    new: Blob = None,
    link: bool = False,
) -> Response:
    state = await queries.state(id)
    before, after = await changes.contents(state, old, new)
    links = SessionLinks(site.base, id, state.workspace)
    return HTMLResponse(await asyncio.to_thread(diff.render, links, path, (old, before), (new, after), is_link=link))


@router.get("/s/{id}/changes/pictures/{blob}")
async def picture(
    queries: QueriesDep, changes: ChangesDep, id: str, blob: Annotated[str, Path(pattern=BLOB)], name: Name
) -> Response:
    if not diff.is_picture(name):
        raise NotFoundError("That is not a picture.")
    [content] = await changes.contents(await queries.state(id), blob)
    headers = {"cache-control": CACHE_FOREVER, "content-security-policy": SANDBOX_POLICY}
    return Response(content, media_type=media_type(PurePath(name)), headers=headers)


@router.get("/s/{id}/rewind/{seq}")
async def rewind_form(
    _: OwnSessionDep,
    history: HistoryDep,
    changes: ChangesDep,
    site: SiteDep,
    seq: Seq,
    intent: rewind.Intent = "rewind",
) -> Response:
    return HTMLResponse(await rewind.render(history, changes, site, seq, intent))
