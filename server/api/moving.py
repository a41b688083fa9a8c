"""Goes on with a session on another machine, and forgets a machine that is gone."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from broker.broker import Broker
from broker.errors import ConflictError
from broker.protocol import events as e
from broker.protocol.commands import FilePath, Name
from broker.sessions.elsewhere.service import Elsewhere
from server.dependencies import BrokerDep, SessionDep

router = APIRouter()


class NewPlace(BaseModel, frozen=True, extra="forbid"):
    workspace: FilePath = Field(description="A folder on that machine.")
    machine: Name | None = Field(default=None, description="By default, the one that is asked.")


@router.post("/api/sessions/{id}/move")
async def move_session(broker: BrokerDep, session: SessionDep, place: NewPlace) -> e.Session:
    """Goes on with a session whose machine is away, in a folder on another. No files come along."""
    await _elsewhere(broker).mover.move(session.id, place.machine, place.workspace)
    return await broker.queries.get(session.id)


@router.delete("/api/machines/{name}", status_code=204)
async def forget_machine(broker: BrokerDep, name: Name) -> None:
    """Forgets a machine that is away, and frees its name. Its sessions stay, to be moved or deleted."""
    await _elsewhere(broker).forget_machine(name)


def _elsewhere(broker: Broker) -> Elsewhere:
    if broker.elsewhere is None:
        raise ConflictError("one_machine", "This Moorage has only one machine.")
    return broker.elsewhere
