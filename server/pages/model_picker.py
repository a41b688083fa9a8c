"""Serves the composer's model picker, and starts the tour."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, RedirectResponse, Response

from broker.models.providers.built_in import TOUR_MODEL
from broker.protocol.blocks import ThinkingChoice
from broker.protocol.commands import Send
from broker.sessions.creation import SessionRequest
from server.dependencies import BrokerDep, CatalogueDep, SiteDep
from tools.common.text import Text
from web.models import controls, prices
from web.templating import render_in_thread

router = APIRouter(include_in_schema=False)


@router.get("/models/options")
async def options(catalogue: CatalogueDep, site: SiteDep, current: Text = "") -> Response:
    """Renders all models at once, so that typing filters them without a request."""
    context = {"listed": await catalogue.models(), "current": current, "names_only": catalogue.options.names_only}
    return HTMLResponse(await render_in_thread("models/options.html", site, figures=prices, **context))


@router.get("/models/controls")
async def new_session_controls(
    catalogue: CatalogueDep, site: SiteDep, model: Text = "", thinking: ThinkingChoice | None = None
) -> Response:
    return HTMLResponse((await controls.for_new_session(catalogue, model or None, thinking)).changes(site))


@router.post("/tour")
async def start_tour(broker: BrokerDep, site: SiteDep) -> Response:
    session = await broker.create(SessionRequest(model=TOUR_MODEL))
    await broker.send(session.id, Send(id="tour", type="prompt", text="Show me around."))
    return RedirectResponse(f"{site.base}/s/{session.id}", 303)
