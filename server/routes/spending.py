"""What each day has cost, and the caps on it."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from broker.events import Spending
from broker.spending import Caps
from server.dependencies import BrokerDep

router = APIRouter(prefix="/api/spending")


class Day(Spending, frozen=True):
    day: date


class DayList(BaseModel):
    days: list[Day]


class NewCaps(Caps, frozen=True, extra="forbid"):
    """In dollars. One that is null or left out is lifted."""


@router.get("")
async def list_spending(broker: BrokerDep, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> DayList:
    """Today first, by the server's time zone."""
    spending = await broker.store.spending(days)
    return DayList(days=[Day(day=day, **dict(spent)) for day, spent in spending.items()])


@router.get("/caps")
async def get_caps(broker: BrokerDep) -> Caps:
    return broker.budget.caps


@router.put("/caps")
async def set_caps(broker: BrokerDep, caps: NewCaps) -> Caps:
    await broker.budget.set_caps(caps)
    return caps
