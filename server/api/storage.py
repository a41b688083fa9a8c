"""Reports what takes the space in the home, and frees it."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, Field

from broker.protocol.commands import Name
from broker.storage.removals import MAX_SESSIONS
from broker.storage.views import Removal, RemovalOutcome, RemovalPlan, StorageReport
from server.dependencies import StorageDep

DEFAULT_DAYS = 30

Days = Annotated[int, Query(ge=0, le=36_500)]

router = APIRouter(prefix="/api/storage")


class RemovalRequest(BaseModel, extra="forbid"):
    before: AwareDatetime = Field(description="The plan's. A session that has been used since then is kept.")
    sessions: list[Name] = Field(default=[], max_length=MAX_SESSIONS, description="The ids, from the plan.")
    files: list[Name] = Field(default=[], max_length=MAX_SESSIONS, description="For `unowned`, from the plan.")


@router.get("")
async def measure_storage(storage: StorageDep) -> StorageReport:
    return await storage.report()


@router.delete("/spare", status_code=204)
async def free_spare_storage(storage: StorageDep) -> None:
    """Frees all that can go with no loss."""
    await storage.free_spare()


@router.get("/removals/{removal}")
async def plan_removal(
    storage: StorageDep, removal: Removal, days: Days = DEFAULT_DAYS, only: Name | None = None
) -> RemovalPlan:
    """Says what would go of the sessions that have not been used for `days`, or of `only` one of them."""
    return await storage.plan(removal, days, only)


@router.post("/removals/{removal}")
async def carry_out_removal(storage: StorageDep, removal: Removal, request: RemovalRequest) -> RemovalOutcome:
    """Removes for good what a plan has listed."""
    return await storage.remove(removal, request.before, request.sessions, request.files)
