"""Remembers which of a webhook's deliveries have acted, in a bounded number of records of bounded size.

GitHub signs no time, so a captured body stays valid for as long as the secret. Its mark is therefore *lasting*: it is
never dropped before the secret changes. Any other mark only has to outlive the sender's own retries.
"""

from collections.abc import Callable

from pydantic import BaseModel

from broker.store import Store

BUCKETS = [f"{number:02x}" for number in range(256)]
MAX_LASTING = 4_000
MAX_RECENT = 1_000
"""Both are for each bucket."""
BUCKET, ENTRY = slice(2), slice(2, 14)
"""The parts of a digest that choose a bucket, and an entry in it."""

Mark = bool | str
"""True if a delivery started a run, False if it was ignored, or the key of the delivery that it repeats."""


class _Bucket(BaseModel, defer_build=True):
    lasting: dict[str, Mark] = {}
    recent: dict[str, Mark] = {}
    """The oldest come first."""


class ReplayMarks:
    """A webhook's marks, each under a hexadecimal digest."""

    def __init__(self, store: Store, webhook: str) -> None:
        self._store = store
        self._kind = f"webhook_marks {webhook}"

    async def get(self, digest: str) -> Mark | None:
        bucket = await self._bucket(digest)
        return bucket.lasting.get(digest[ENTRY], bucket.recent.get(digest[ENTRY]))

    async def room_for_lasting(self, digest: str) -> int:
        """Returns how many more lasting marks fit beside this one."""
        return MAX_LASTING - len((await self._bucket(digest)).lasting)

    async def put(self, digest: str, mark: Mark, *, is_lasting: bool = False) -> None:
        await self._update(
            digest[BUCKET], lambda it: (it.lasting if is_lasting else it.recent).update({digest[ENTRY]: mark})
        )

    async def let_expire(self) -> None:
        """Makes the lasting marks recent ones. Call it once the secret that signed them has stopped working."""

        def change(bucket: _Bucket) -> None:
            bucket.recent, bucket.lasting = bucket.recent | bucket.lasting, {}

        for name in BUCKETS:
            await self._update(name, change)

    async def forget(self) -> None:
        await self._store.delete_records(self._kind)

    async def _bucket(self, digest: str) -> _Bucket:
        return _Bucket.model_validate(await self._store.record(self._kind, digest[BUCKET]) or {})

    async def _update(self, name: str, change: Callable[[_Bucket], None]) -> None:
        def changed(record: object) -> object:
            change(bucket := _Bucket.model_validate(record or {}))
            bucket.recent = dict(list(bucket.recent.items())[-MAX_RECENT:])
            return bucket.model_dump(exclude_defaults=True) or None

        await self._store.update_record(self._kind, name, changed)
