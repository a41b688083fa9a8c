"""Serves the section of /settings that lists the machines."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import BrokerDep, SiteDep
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/settings/machines")
async def show_machines(broker: BrokerDep, site: SiteDep) -> Response:
    context = {"machines": await broker.machines(), "this": broker.options.machine}
    return HTMLResponse(await render_in_thread("settings/machines.html", site, **context))
