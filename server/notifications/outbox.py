"""Stores what each recipient has been sent and has yet to get, so that a restart neither loses nor repeats it."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from tools.base.service import Records

RECORD_KIND = "notification_delivery"
MAX_WAITING = 100
MAX_KEPT = 5000
STALE_SECONDS = 3600
"""Older news is not announced, so a finished delivery need not be remembered for longer."""
KEPT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Delivery:
    """The latest notification about one subject, for one recipient. It holds none of the text."""

    recipient: str
    subject: str
    at: float
    root: str | None = None
    due: float | None = None
    """When to try next, if anything is left to send."""
    attempts: int = 0
    is_shown: bool = False
    """Whether a browser may be showing a notification about the subject."""
    is_dealt_with: bool = False
    machine: str | None = None
    """The machine that has to send it, since it has the session. None stands for any."""

    @property
    def key(self) -> str:
        return f"{self.recipient} {self.subject}"

    @property
    def is_finished(self) -> bool:
        return self.due is None and not self.is_shown


class Outbox:
    def __init__(self, records: Records, machine: str | None = None) -> None:
        """`machine` is this one, if it is one of several."""
        self.machine = machine
        self.changed = asyncio.Event()
        self._records = records
        self._deliveries: dict[str, Delivery] = {}

    async def load(self) -> None:
        self._deliveries = {key: Delivery(**it) for key, it in (await self._records.records(RECORD_KIND)).items()}
        self.changed.set()

    def find(self, recipient: str, subject: str) -> Delivery | None:
        return self._deliveries.get(f"{recipient} {subject}")

    def unsettled(self) -> list[Delivery]:
        """Returns the deliveries that wait or are shown, and have not been dealt with."""
        return [it for it in self._deliveries.values() if not (it.is_finished or it.is_dealt_with)]

    def waiting(self, recipient: str) -> list[Delivery]:
        """Returns what this machine has yet to send a recipient, the oldest first."""
        own = (it for it in self._deliveries.values() if it.machine in (None, self.machine))
        unsent = (it for it in own if it.recipient == recipient and it.due is not None)
        return sorted(unsent, key=lambda it: it.at)

    async def swap(self, old: Delivery | None, new: Delivery) -> bool:
        """Stores `new` only if the database still has `old`, and says whether it had. So one sender wins an attempt."""
        is_stored = await self._records.swap_record(RECORD_KIND, new.key, old and asdict(old), asdict(new))
        if is_stored:
            self._deliveries[new.key] = new
        elif record := await self._records.record(RECORD_KIND, new.key):
            self._deliveries[new.key] = Delivery(**record)
        else:
            self._deliveries.pop(new.key, None)
        self.changed.set()
        return is_stored

    async def trim(self, recipients: Collection[str]) -> None:
        """Gives up on the oldest of too many that wait, and deletes what is of no more use."""
        for recipient in recipients:
            for delivery in self.waiting(recipient)[:-MAX_WAITING]:
                await self.swap(delivery, replace(delivery, due=None))
        for rank, delivery in enumerate(sorted(self._deliveries.values(), key=lambda it: -it.at)):
            is_old = time.time() - delivery.at > (STALE_SECONDS if delivery.is_finished else KEPT_SECONDS)
            is_for_nobody = delivery.recipient not in recipients and not self.machine  # Others have other addresses.
            if is_old or rank >= MAX_KEPT or is_for_nobody:
                await self._records.swap_record(RECORD_KIND, delivery.key, asdict(delivery), None)
                self._deliveries.pop(delivery.key, None)
