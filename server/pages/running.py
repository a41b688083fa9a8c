"""Serves the list of what runs in all sessions, as a page and as a tab of the panel."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import OverviewDep, SiteDep
from server.pages.layout import LayoutDep
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/running")
async def running_page(layout: LayoutDep) -> Response:
    return await layout.page("running/page.html")


@router.get("/running/list")
async def running_list(overview: OverviewDep, site: SiteDep, session: str = "") -> Response:
    items = await overview.running()
    sessions = sorted({item.session.id: item.session for item in items}.values(), key=lambda it: it.id != session)
    groups = [(each, [item for item in items if item.session.id == each.id]) for each in sessions]
    parts = {"groups": groups, "current": session, "unreachable": overview.unreachable}
    return HTMLResponse(await render_in_thread("running/list.html", site, **parts))
