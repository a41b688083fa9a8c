"""Keeps a webhook's latest deliveries, and the times of its runs, by which it is rate-limited."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from broker.store import Store
from tools.common.text import valid

RECORD = "webhook_deliveries"
KEPT = 50
"""How many deliveries with a run are listed, and how many without. So many that are ignored push no run out."""
HOUR = timedelta(hours=1)

Outcome = Literal["started", "waiting", "ignored", "paused", "limited", "failed"]


class WebhookDelivery(BaseModel, frozen=True, defer_build=True):
    key: str
    id: str = Field(description="The sender's id for it, if it gave one.")
    at: datetime
    event: str
    outcome: Outcome
    session: str | None = None
    error: str = ""


class _History(BaseModel, defer_build=True):
    deliveries: list[WebhookDelivery] = []
    admitted: dict[str, datetime] = {}
    """When each run of the last hour was let through, by its delivery's key."""


class DeliveryLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def of(self, webhook: str) -> list[WebhookDelivery]:
        """Returns a webhook's latest deliveries, newest first."""
        record = await self._store.record(RECORD, valid(webhook))
        return _History.model_validate(record or {}).deliveries

    async def add(self, webhook: str, delivery: WebhookDelivery) -> None:
        """Lists a delivery, in the place of an earlier attempt."""

        def change(history: _History) -> None:
            listed = [delivery, *(each for each in history.deliveries if each.key != delivery.key)]
            kept = [each for each in listed if each.session][:KEPT] + [it for it in listed if not it.session][:KEPT]
            history.deliveries = sorted(kept, key=lambda each: each.at, reverse=True)

        await self._update(webhook, change)

    async def admit(self, webhook: str, key: str, per_hour: int) -> int:
        """Counts a run, once for its key, and returns 0. Over the limit, it returns how many seconds to wait."""
        now = datetime.now(UTC)

        def change(history: _History) -> None:
            history.admitted = {each: min(at, now) for each, at in history.admitted.items() if at > now - HOUR}
            if len(history.admitted) < per_hour:
                history.admitted.setdefault(key, now)

        admitted = (await self._update(webhook, change)).admitted
        return 0 if key in admitted else int((sorted(admitted.values())[-per_hour] + HOUR - now).total_seconds()) + 1

    async def forget(self, webhook: str) -> None:
        await self._store.delete_record(RECORD, webhook)

    async def _update(self, webhook: str, change: Callable[[_History], None]) -> _History:
        while True:
            old = await self._store.record(RECORD, webhook)
            change(history := _History.model_validate(old or {}))
            new = history.model_dump(mode="json")
            if new == old or await self._store.swap_record(RECORD, webhook, old, new):
                return history
