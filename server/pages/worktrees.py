"""Serves a new session's choice of where to work, and the section of /settings that lists worktrees."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import FilesDep, SiteDep, WorktreesDep
from server.pages.composer import Typed
from web.pages.sidebar import abbreviate
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/complete/worktrees")
async def show_choices(worktrees: WorktreesDep, files: FilesDep, site: SiteDep, workspace: Typed = "") -> Response:
    folder = await files.real_folder(workspace)
    choices = await worktrees.choices(folder) if folder else None
    busy = await worktrees.at_work_in(folder) if folder and choices else []
    return HTMLResponse(await render_in_thread("composer/worktree.html", site, choices=choices, busy=busy))


@router.get("/settings/worktrees")
async def show_worktrees(worktrees: WorktreesDep, site: SiteDep, machine: Typed = "") -> Response:
    context = {"worktrees": await worktrees.describe(), "machine": machine, "abbreviate": abbreviate}
    return HTMLResponse(await render_in_thread("settings/worktrees.html", site, **context))
