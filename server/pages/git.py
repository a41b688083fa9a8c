"""Serves the branch in the top bar, git's diffs and pictures, and the forms that commit, merge and push."""

import asyncio
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.responses import HTMLResponse, Response

from broker.errors import ForbiddenError, NotFoundError, RequestError, TooLargeError
from broker.workspaces.files.media_types import media_type
from server.api.git import Line, StateDep
from server.dependencies import GitDep, SiteDep
from server.files.downloads import SANDBOX_POLICY
from server.pages.changes import Name
from tools.common.text import valid
from web.changes import diff, git_dialogs
from web.links import SessionLinks
from web.templating import macro

BLOB = "[0-9a-f]{40,64}"
WORKING = "working"
"""With a file's version after it, this stands for the id of what the workspace has now."""

router = APIRouter(prefix="/s/{id}/git", include_in_schema=False)


@router.get("")
async def branch(git: GitDep, state: StateDep) -> Response:
    """Renders the branch, or nothing outside a repository. If git fails, the Changes tab says why."""
    if await git.is_cleaned_up(state):
        return HTMLResponse(macro("git/parts.html", "cleaned_up")(state.branch))
    try:
        status = await git.status(state)
    except RequestError:
        return HTMLResponse("")
    return HTMLResponse(valid(macro("git/parts.html", "branch")(state, status)))


@router.get("/diff")
async def file_diff(
    git: GitDep,
    state: StateDep,
    site: SiteDep,
    path: Name,
    old: Annotated[str | None, Query(pattern=f"^{BLOB}$")] = None,
    link: bool = False,
    version: Annotated[str, Query(pattern=r"^[\d-]*$", max_length=50)] = "",
) -> Response:
    try:
        before, after = await git.blob(state, old) if old else None, await git.working_file(state, path)
    except (TooLargeError, ForbiddenError) as error:
        return HTMLResponse(macro(diff.TEMPLATE, "remark")(error.message))
    if before is None and after is None:
        return HTMLResponse(macro(diff.TEMPLATE, "remark")("There is nothing to show."))
    if before and after and b"\r" not in before and not diff.is_picture(path):  # Git may check it out with CRLF.
        plain = after.replace(b"\r\n", b"\n")
        after = after if plain == before else plain
    new = old if before == after else WORKING + version
    links = SessionLinks(site.base, state.id, state.workspace)
    html = await asyncio.to_thread(diff.render, links, path, (old, before), (new, after), is_link=link, source="git")
    return HTMLResponse(html)


@router.get("/pictures/{blob}")
async def picture(
    git: GitDep, state: StateDep, blob: Annotated[str, Path(pattern=rf"^({BLOB}|{WORKING}[\d-]*)$")], name: Name
) -> Response:
    if not diff.is_picture(name):
        raise NotFoundError("That is not a picture.")
    content = await (git.working_file(state, name) if blob.startswith(WORKING) else git.blob(state, blob))
    headers = {"cache-control": "no-store", "content-security-policy": SANDBOX_POLICY}
    return Response(content, media_type=media_type(PurePath(name)), headers=headers)


@router.get("/forms/{action}")
async def form(git: GitDep, state: StateDep, action: git_dialogs.Action, into: Line | None = None) -> Response:
    return HTMLResponse(valid(await git_dialogs.render(git, state, action, into)))
