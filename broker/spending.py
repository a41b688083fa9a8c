"""Optional caps on what a session and a day may cost."""

from datetime import datetime

from pydantic import BaseModel, Field

from broker.events import Question
from broker.state import State
from broker.store import Store


class Caps(BaseModel, frozen=True, allow_inf_nan=False):
    """In dollars; null for no cap. Requests whose price is unknown count as nothing."""

    session: float | None = Field(default=None, ge=0.000001)
    day: float | None = Field(default=None, ge=0.000001)


class Budget:
    def __init__(self, store: Store, caps: Caps) -> None:
        self._store = store
        self.caps = caps

    @classmethod
    async def open(cls, store: Store) -> "Budget":
        return cls(store, Caps.model_validate((await store.records("spending")).get("caps", {})))

    async def set_caps(self, caps: Caps) -> None:
        await self._store.put_record("spending", "caps", caps.model_dump())
        self.caps = caps

    async def question(self, state: State) -> Question | None:
        """What the person must allow before the next request. Leave holds until the next multiple of the cap."""
        limits = []
        if self.caps.session:
            limits.append(("session", "This session has", state.spending.cost, self.caps.session))
        if self.caps.day:
            today = datetime.now().astimezone().date()
            spending = (await self._store.spending(days=1)).get(today)
            limits.append((str(today), "Today's work has", spending.cost if spending else 0, self.caps.day))
        for scope, subject, spent, cap in limits:
            multiple = int(spent / cap)
            id = f"cap-{scope}-{cap:g}-{multiple}"
            if multiple and id not in state.overspending_allowed:
                text = (
                    f"{subject} cost {_dollars(spent)}, and the cap is {_dollars(cap)}. "
                    f"Go on until {_dollars(cap * (multiple + 1))}?"
                )
                return Question(question=id, kind="spending", text=text, choices=("allow", "deny"))
        return None


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"
