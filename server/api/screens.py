"""Closes a session's browser or desktop. The live view at the same address is in server/sockets/screens.py."""

from fastapi import APIRouter

from broker.errors import RequestError
from broker.protocol import events as e
from server.dependencies import BrokerDep, OwnSessionDep
from tools.errors import ToolError

router = APIRouter()


@router.delete("/api/sessions/{id}/screens/{name}", status_code=204, tags=["sessions"])
async def close_screen(broker: BrokerDep, session: OwnSessionDep, name: e.ScreenName) -> None:
    """Closes the session's tabs, or its desktop with all its programs."""
    try:
        await broker.screen(session.id, name).close()
    except ToolError as error:
        raise RequestError("not_closed", str(error)) from None
