"""Serves the section of /settings that lists what the person has trusted or refused in repositories."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import SiteDep, TrustDep
from web.pages.sidebar import abbreviate
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/settings/trust")
async def show_trust(trust: TrustDep, site: SiteDep) -> Response:
    return HTMLResponse(
        await render_in_thread("settings/trust.html", site, projects=trust.projects, abbreviate=abbreviate)
    )
