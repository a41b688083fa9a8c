"""Deletes archived sessions once they are old enough."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from broker.errors import NotFound, StoreUnavailable
from broker.store import Store

log = logging.getLogger(__name__)

SWEEP_SECONDS = 3600


async def sweep(store: Store, retention: timedelta, delete: Callable[[str], Awaitable[None]]) -> None:
    while True:
        try:
            while old := await store.archived_before(datetime.now(UTC) - retention, limit=100):
                for id in old:
                    await delete(id)
        except (NotFound, StoreUnavailable) as fault:
            log.warning("Old archived sessions could not be deleted: %s", fault.message)
        await asyncio.sleep(SWEEP_SECONDS)
