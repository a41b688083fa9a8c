"""Lists the machines that share this Moorage."""

from fastapi import APIRouter
from pydantic import BaseModel

from broker.cluster.cluster import Machine
from server.dependencies import BrokerDep

router = APIRouter()


class MachineList(BaseModel):
    machines: list[Machine]
    this: str


@router.get("/api/machines")
async def list_machines(broker: BrokerDep) -> MachineList:
    """Lists the machines. `this` names the one that answers."""
    return MachineList(machines=await broker.machines(), this=broker.options.machine)
