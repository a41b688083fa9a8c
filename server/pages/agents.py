"""Serves /agents, where kinds of agent are read and edited. Changes go through /api/agents."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.api.agents import Workspace
from server.dependencies import AgentFilesDep, SiteDep
from server.pages.layout import LayoutDep
from server.pages.skills import Places
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/agents")
async def agents_page(layout: LayoutDep, files: AgentFilesDep, places: Places, workspace: Workspace = "") -> Response:
    return await layout.page("agents/page.html", agents=await files.all(workspace), places=places)


@router.get("/agents/list")
async def agent_list(files: AgentFilesDep, site: SiteDep, workspace: Workspace = "") -> Response:
    return HTMLResponse(await render_in_thread("agents/list.html", site, agents=await files.all(workspace)))
