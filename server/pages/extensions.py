"""Serves the extensions' section of /settings, and its dialogs."""

from contextlib import suppress

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from broker.errors import NotFoundError
from server.dependencies import McpDep, QueriesDep, SettingsDep, SiteDep, ToolsDep
from tools.common.text import Text
from web.pages.settings import part
from web.pages.sidebar import abbreviate

RECENT_PROJECTS = 50

router = APIRouter(include_in_schema=False)


@router.get("/settings/extensions")
async def show_extensions(site: SiteDep, settings: SettingsDep, tools: ToolsDep) -> Response:
    await tools.scan()
    html = await part("extensions", site, reports=tools.reports(), faults=tools.problems, home=settings.home)
    return HTMLResponse(html)


@router.get("/settings/mcp-project")
async def show_project_servers(site: SiteDep, mcp: McpDep, queries: QueriesDep, project: Text = "") -> Response:
    projects, view = await queries.workspaces(RECENT_PROJECTS), None
    chosen = project if project in projects else next(iter(projects), "")
    with suppress(NotFoundError):
        view = await mcp.project(chosen)
    html = await part("mcp_project", site, projects=projects, chosen=chosen, view=view, abbreviate=abbreviate)
    return HTMLResponse(html)


@router.get("/settings/dialogs/mcp-server")
async def show_server_dialog(site: SiteDep, mcp: McpDep, name: Text | None = None) -> Response:
    server = None if name is None else await mcp.describe(name)
    return HTMLResponse(await part("dialogs/mcp_server", site, server=server))


@router.get("/settings/dialogs/mcp-removal")
async def show_removal_dialog(site: SiteDep, name: Text) -> Response:
    return HTMLResponse(await part("dialogs/mcp_removal", site, server=name))
