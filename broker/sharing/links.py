"""Keeps the links that show a session to guests. The store has only a digest of a link's secret: the link's id."""

import asyncio
import hashlib
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from broker.errors import NotFoundError, StoreUnavailableError, require_fewer
from broker.store import Store
from tools.common.text import valid

RECORD_KIND = "share"
MAX_LINKS = 200
RETRY_SECONDS = 5
GONE = "This link has expired or has been revoked. Ask whoever sent it for a new one."


class Share(BaseModel, frozen=True, defer_build=True):
    id: str
    session: str
    created_at: datetime
    expires_at: datetime

    @property
    def seconds_left(self) -> float:
        return (self.expires_at - datetime.now(UTC)).total_seconds()


class ShareLinks:
    """Reads the store each time, so that a link which is gone from there opens nothing."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._changed = asyncio.Event()
        store.watch_records(self._follow_other_machines, RECORD_KIND)

    async def create(self, session: str, lifetime: timedelta) -> tuple[Share, str]:
        """Returns a new link, and the secret that opens it. Raises ConflictError if there are too many."""
        stored = await self._stored()
        spent = [it for it in stored if it.seconds_left <= 0 or not await self._store.session(it.session)]
        for share in spent:
            await self._remove(share)
        require_fewer("too_many_shares", len(stored) - len(spent), MAX_LINKS, "links", "Revoke some in Settings.")
        secret, now = secrets.token_urlsafe(24), datetime.now(UTC)
        share = Share(id=_digest(secret), session=session, created_at=now, expires_at=now + lifetime)
        await self._store.put_record(RECORD_KIND, share.id, share.model_dump(mode="json"))
        self._wake_followers()
        return share, secret

    async def active(self, session: str | None = None) -> list[Share]:
        """Returns the links that have not expired, of one session or of all, the newest first."""
        found = [it for it in await self._stored() if it.seconds_left > 0 and session in (None, it.session)]
        return sorted(found, key=lambda it: it.created_at, reverse=True)

    async def open(self, secret: str) -> Share:
        """Returns the link that a secret opens. Raises NotFoundError, with the same message whatever the cause."""
        record = await self._store.record(RECORD_KIND, _digest(secret))
        share = record and Share.model_validate(record)
        if not (isinstance(share, Share) and share.seconds_left > 0 and await self._store.session(share.session)):
            raise NotFoundError(GONE)
        return share

    async def revoke(self, session: str, id: str) -> None:
        """Ends a link, and the visits through it. Raises NotFoundError."""
        share = next((it for it in await self._stored() if (it.session, it.id) == (session, id)), None)
        if share is None:
            raise NotFoundError("This session has no such link.")
        await self._remove(share)

    async def revoke_all(self, session: str | None = None) -> None:
        for share in await self._stored():
            if session in (None, share.session):
                await self._remove(share)

    @contextmanager
    def watch(self, share: Share) -> Iterator[asyncio.Event]:
        """Gives an event that is set when the link expires or is revoked."""
        self._watchers[share.id].add(ended := asyncio.Event())
        expiry = asyncio.get_running_loop().call_later(share.seconds_left, ended.set)
        try:
            yield ended
        finally:
            expiry.cancel()
            self._watchers[share.id].remove(ended)
            if not self._watchers[share.id]:
                del self._watchers[share.id]

    async def follow(self, session: str) -> AsyncIterator[bool]:
        """Yields whether a session has a link that works: at once, and whenever that changes."""
        was_shared = None
        while True:
            changed = self._changed  # Taken before the read, so that no change is missed.
            try:
                seconds = max((it.seconds_left for it in await self.active(session)), default=None)
            except StoreUnavailableError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if (is_shared := seconds is not None) != was_shared:
                yield (was_shared := is_shared)
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await changed.wait()

    def viewers(self, share: Share) -> int:
        return len(self._watchers.get(share.id, ()))

    def _wake_followers(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _follow_other_machines(self) -> None:
        self._wake_followers()
        await self._end_revoked()

    async def _end_revoked(self) -> None:
        """Ends the visits through links that another machine has revoked."""
        watched = set(self._watchers)
        for id in watched - {share.id for share in await self._stored()}:
            for ended in self._watchers.get(id, ()):
                ended.set()

    async def _stored(self) -> list[Share]:
        return [Share.model_validate(record) for record in (await self._store.records(RECORD_KIND)).values()]

    async def _remove(self, share: Share) -> None:
        await self._store.delete_record(RECORD_KIND, share.id)
        self._wake_followers()
        for ended in self._watchers.get(share.id, ()):
            ended.set()


def _digest(secret: str) -> str:
    return hashlib.sha256(valid(secret).encode()).hexdigest()[:32]
