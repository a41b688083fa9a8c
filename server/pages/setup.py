"""Serves the page of a session's set-up, and the section of /settings with the person's instructions."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from broker.errors import RequestError
from server.dependencies import InstructionsDep, SessionDep, SetupDep, SiteDep
from server.pages.layout import LayoutDep
from web.pages.setup import SetupView
from web.pages.sidebar import abbreviate
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/s/{id}/setup")
async def setup_page(layout: LayoutDep, setup: SetupDep, session: SessionDep) -> Response:
    return await layout.page("setup/page.html", setup=SetupView(session, (await setup.of(session.id)).items))


@router.get("/settings/instructions")
async def show_instructions(instructions: InstructionsDep, site: SiteDep) -> Response:
    try:
        own, problem = await instructions.get(), None
    except RequestError as error:
        own, problem = None, error.message
    html = await render_in_thread("settings/instructions.html", site, own=own, problem=problem, abbreviate=abbreviate)
    return HTMLResponse(html)
