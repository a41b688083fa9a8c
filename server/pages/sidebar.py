"""Serves the list of sessions, as fragments for the sidebar and the palette."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import QueriesDep, SettingsDep, SiteDep
from tools.common.text import Text
from web.pages import sidebar
from web.templating import macro

PALETTE_SESSIONS = 6

router = APIRouter(include_in_schema=False)


@router.get("/sidebar")
async def rows(
    queries: QueriesDep,
    site: SiteDep,
    settings: SettingsDep,
    q: Text = "",
    workspace: Text = "",
    archived: bool = False,
    cursor: Text | None = None,
    loaded: int = 0,
) -> Response:
    """Renders a page of sessions. A tab that reconnects says how many rows it has `loaded`, and gets as many."""
    filter = sidebar.Filter(q.strip(), workspace, archived)
    limit = max(settings.session_list_limit, min(loaded, sidebar.MAX_ROWS))
    listing = await sidebar.listing(queries, filter, limit=limit, cursor=cursor)
    return HTMLResponse(macro("sidebar/rows.html", "next_page" if cursor else "first_page")(site, filter, listing))


@router.get("/palette")
async def palette(queries: QueriesDep, site: SiteDep, q: Text = "") -> Response:
    found = await (queries.search(q, limit=PALETTE_SESSIONS) if q.strip() else queries.recent(limit=PALETTE_SESSIONS))
    labels = sidebar.labels({session.project_folder for session in found.sessions})
    return HTMLResponse(macro("suggestions.html", "sessions")(site, found, labels))
