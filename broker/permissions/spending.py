"""Decides when a session must ask before it spends more: at the person's caps, or after long unattended work."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, Field

from broker.models.model import Model
from broker.protocol.events import Question
from broker.state.session import State
from broker.store import Store

RECORDS = "spending"
BACKSTOP_QUESTION = "unattended-"
"""How the id of the backstop's question begins."""
CAP_QUESTIONS = ("cap-", "price-")
"""How the ids of the other questions begin."""


class Caps(BaseModel, frozen=True, allow_inf_nan=False, defer_build=True):
    """The most that a session and a day may cost before the agent asks, in dollars; null for no cap."""

    session: float | None = Field(default=None, ge=0.000001)
    day: float | None = Field(default=None, ge=0.000001)


class Backstop(BaseModel, frozen=True, allow_inf_nan=False, defer_build=True):
    """How much a session may do without the person writing or answering, before it asks; null for no limit."""

    dollars: float | None = Field(default=20, ge=0.000001)
    requests: int | None = Field(default=500, ge=1, le=10**9)


class Budget:
    def __init__(self, store: Store) -> None:
        self.caps = Caps()
        self.backstop = Backstop()
        self._store = store
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store) -> "Budget":
        self = cls(store)
        await self.load()
        store.watch_records(self.load, RECORDS)
        return self

    async def load(self) -> None:
        async with self._lock:
            records = await self._store.records(RECORDS)
            self.caps, self.backstop = Caps(**records.get("caps", {})), Backstop(**records.get("backstop", {}))

    async def change_caps(self, **changes: float | None) -> None:
        async with self._lock:
            self.caps = Caps(**await self._store.update_record(RECORDS, "caps", lambda it: (it or {}) | changes))

    async def change_backstop(self, **changes: float | None) -> None:
        async with self._lock:
            stored = await self._store.update_record(RECORDS, "backstop", lambda it: (it or {}) | changes)
            self.backstop = Backstop(**stored)

    async def question(self, state: State, model: Model) -> Question | None:
        """Returns the question that the person must allow before the session's next request, or None."""
        today = datetime.now().astimezone().date()
        spent_today = (await self._store.spending(days=1))[today].cost if self.caps.day else 0
        of_caps = (
            *self._unknown_price(model),
            *_over_the_cap("session", "This session has", state.spending.cost, self.caps.session),
            *_over_the_cap(str(today), "Today's work has", spent_today, self.caps.day),
        )
        reasons = (*(() if model.on_plan else of_caps), *self._unattended(state))
        due = ((id, text) for id, text in reasons if id not in state.overspending_allowed)
        return next(
            (Question(question=id, kind="spending", text=text, choices=("allow", "deny")) for id, text in due), None
        )

    def _unknown_price(self, model: Model) -> Iterator[tuple[str, str]]:
        if model.price is None and (self.caps.session or self.caps.day):
            text = (
                f"The price of {model.name} is not known, so your cap cannot count its requests. Give its price under "
                "Models in the settings, and the work goes on by itself. Or go on without the cap?"
            )
            yield f"price-{model.ref}"[:300], text

    def _unattended(self, state: State) -> Iterator[tuple[str, str]]:
        spent, limit = state.unattended, self.backstop
        if (limit.dollars and spent.cost >= limit.dollars) or (limit.requests and spent.requests >= limit.requests):
            cost = f", for {_dollars(spent.cost)}," if spent.cost else ""
            text = f"The agent has made {spent.requests:,} requests{cost} since you last wrote or answered. Go on?"
            yield f"{BACKSTOP_QUESTION}{state.spending.requests}", text


def _over_the_cap(scope: str, subject: str, spent: float, cap: float | None) -> Iterator[tuple[str, str]]:
    """Yields a question's id and text if the cap is reached. Allowing it holds until the cap's next multiple."""
    if cap and (multiple := int(spent / cap)):
        limit = _dollars(cap * (multiple + 1))
        yield (
            f"cap-{scope}-{cap:g}-{multiple}",
            f"{subject} cost {_dollars(spent)}, and the cap is {_dollars(cap)}. Go on until {limit}?",
        )


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == round(amount, 2) else f"${amount:.4f}"
