"""The store's calls about sessions of other machines. A Moorage of one machine makes none of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from broker.protocol.events import Session
from broker.store import machines, moving, records
from broker.store.database.base import Database
from broker.store.database.reader import DatabaseReader
from broker.store.database.writer import DatabaseWriter
from broker.store.erasing import Eraser
from broker.store.sessions import listing, log, waiting


@dataclass(frozen=True)
class ElsewhereStore:
    """Gives async access to what concerns other machines' sessions. Each call is a transaction of its own."""

    database: Database
    reader: DatabaseReader
    writer: DatabaseWriter
    eraser: Eraser

    # The list and the inbox

    async def heads(self, limit: int) -> dict[str, int]:
        return await self.reader.read(lambda it: listing.heads_elsewhere(it, limit))

    async def asking(self, limit: int) -> dict[str, tuple[int, int]]:
        return await self.reader.read(lambda it: listing.asking_elsewhere(it, limit))

    async def with_heads(self, ids: Sequence[str]) -> list[tuple[Session, int]]:
        return await self.reader.read(lambda it: listing.with_heads(it, ids))

    async def look(self, session: str) -> tuple[str | None, int | None, list[str]]:
        """Returns a session's machine, its last seq and the ids of its waiting commands, as of one moment."""
        return await self.reader.read(
            lambda it: (log.machine_of(it, session), log.head(it, session), waiting.ids(it, session))
        )

    # Waiting commands

    async def add_waiting(self, session: str, id: str, command: str, *, is_limited: bool) -> None:
        await self.writer.write(lambda it: waiting.add(it, session, id, command, is_limited=is_limited))

    async def waiting(self, session: str) -> list[str]:
        return await self.reader.read(lambda it: waiting.of_session(it, session))

    async def own_with_waiting(self) -> list[str]:
        return await self.reader.read(waiting.own_sessions)

    async def take_waiting(self, session: str, id: str) -> bool:
        return await self.writer.write(lambda it: waiting.take(it, session, id))

    async def withdraw_waiting(self, session: str, id: str, by: str) -> bool:
        return await self.writer.write(lambda it: waiting.withdraw(it, session, id, by))

    async def mask_waiting(self, mask: Callable[[str], str]) -> None:
        await self.writer.write(lambda it: waiting.mask_all(it, mask))

    async def remove_done(self, session: str) -> None:
        await self.writer.write(lambda it: waiting.remove_done(it, session))

    # Moving

    async def take(self, session: str, decide: moving.Decide) -> list[str]:
        return await self.writer.write(lambda it: moving.take(it, self.database, session, decide))

    async def lost(self, loaded: Collection[str]) -> dict[str, bool]:
        return await self.reader.read(lambda it: moving.lost(it, loaded))

    async def mark_stopped(self, session: str) -> None:
        await self.writer.write(lambda it: moving.mark_stopped(it, session))

    async def mark_removed(self, session: str) -> None:
        """Ends the clearing up after a session that another machine has deleted, which this home's copies may hold."""
        await self.writer.write(lambda it: self.eraser.mark_in_copies(it, session))
        await self.writer.write(lambda it: records.delete(it, records.GIVEN_UP, session))
        self.eraser.schedule()

    async def require_away(self, name: str) -> None:
        await self.reader.read(lambda it: machines.require_away(it, name))

    async def forget_machine(self, name: str) -> None:
        await self.writer.write(lambda it: machines.forget(it, name))

    # Purges

    async def owners(self) -> list[str]:
        """Names the machines that have joined, and the forgotten ones that still have sessions."""
        return await self.reader.read(machines.owners)
