"""Lets one machine at a time renew or revoke a sign-in, since a refresh token works only once.

The lock is a record, not one of PostgreSQL's own locks. So it outlasts a restart of the database, during which its
holder may have got new tokens that it has yet to store.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from broker.errors import StoreUnavailableError
from tools.base.service import Records

KIND, KEY = "sign_in_lock", "holder"
ABANDONED_SECONDS = 45
"""Longer than a renewal can take."""
POLL_SECONDS = 0.1


@asynccontextmanager
async def lock_across_machines(records: Records, machine: str) -> AsyncIterator[None]:
    """Holds the lock for a block. The caller has its home's lock, so a record of this machine was left by a crash."""
    mine = {"machine": machine, "id": secrets.token_hex(8)}
    started = since = time.monotonic()
    seen = None
    while True:
        if (holder := await records.record(KIND, KEY)) != seen:
            seen, since = holder, time.monotonic()
        is_free = not holder or holder["machine"] == machine or time.monotonic() - since > ABANDONED_SECONDS
        if is_free and await records.swap_record(KIND, KEY, holder, mine):
            break
        if time.monotonic() - started > 2 * ABANDONED_SECONDS:
            raise StoreUnavailableError("Another machine's renewal of a sign-in has not ended.")
        await asyncio.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        with suppress(StoreUnavailableError):
            await records.swap_record(KIND, KEY, mine, None)
