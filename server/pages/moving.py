"""Takes the form with which the person goes on with a session on another machine."""

from typing import Annotated

from fastapi import APIRouter, Form
from starlette.responses import RedirectResponse, Response

from server.api.moving import NewPlace, move_session
from server.dependencies import BrokerDep, SessionDep, SiteDep

router = APIRouter(include_in_schema=False)


@router.post("/s/{id}/move")
async def move(broker: BrokerDep, site: SiteDep, session: SessionDep, place: Annotated[NewPlace, Form()]) -> Response:
    await move_session(broker, session, place)
    return RedirectResponse(f"{site.base}/s/{session.id}", 303)
