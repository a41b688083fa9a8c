"""Previews and carries out a purge on every machine. Only its owner can rewrite a session, and reach its files.

A purge is a record that holds the sealed text and names the machines that have carried it out. It stays until all
have: those that have joined, and forgotten ones that still have sessions.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from broker.cluster.cluster import Cluster
from broker.errors import RequestError
from broker.purge.service import PurgeService
from broker.purge.survey import PurgeReport
from broker.purge.text import checked
from broker.secrets.vault import Vault
from broker.state.folder import new_id
from broker.store import Store
from tools.common.background import ignore_failure

log = logging.getLogger(__name__)

RECORDS = PURPOSE = "purge"
ANSWER_SECONDS = 120
MAX_REMEMBERED = 20


class ClusterPurges:
    def __init__(self, own: PurgeService, cluster: Cluster, store: Store, vault: Vault) -> None:
        self._own = own
        self._cluster = cluster
        self._store = store
        self._vault = vault
        self._runs: dict[str, asyncio.Task[PurgeReport]] = {}
        """Kept after they end, since the machine that was asked wants the report."""
        self._lock = asyncio.Lock()
        cluster.handle("purge.preview", self._answer_preview)
        cluster.handle("purge.run", self._answer_run)
        store.watch_records(self._run_due, RECORDS)

    async def preview(self, given: str) -> PurgeReport:
        checked(given)
        own, others = await asyncio.gather(self._own.preview(given), self._ask("purge.preview", given))
        return _combined(own, others)

    async def purge(self, given: str) -> PurgeReport:
        sealed, id = await asyncio.to_thread(self._vault.encrypt, checked(given), PURPOSE), new_id(16)
        await self._store.put_record(RECORDS, id, {"sealed": sealed, "done": []})
        own, others = await asyncio.gather(self._run(id, sealed), self._ask("purge.run", [id, sealed]))
        return _combined(own, others)

    async def waiting_for(self) -> list[str]:
        """Names the machines that have yet to carry out some purge."""
        records, owners = await self._store.records(RECORDS), await self._store.elsewhere.owners()
        return [name for name in owners if any(name not in each["done"] for each in records.values())]

    @asynccontextmanager
    async def taking_sessions(self) -> AsyncIterator[None]:
        """Repeats the unfinished purges after a block that moves sessions here, which their machine may have missed."""
        async with self._lock:
            for id in await self._store.records(RECORDS):
                await self._mark(id, is_done=False)
                if (task := self._runs.get(id)) and task.done():
                    del self._runs[id]
            yield
        await self._run_due()

    async def resume(self) -> None:
        """Carries out what was purged while this machine was away. Called before any session goes on."""
        await self._own.resume()
        try:
            await self._run_due()
        except RequestError as error:
            log.warning("%s", error.message)

    async def close(self) -> None:
        for task in self._runs.values():
            task.cancel()
        await asyncio.gather(*self._runs.values(), return_exceptions=True)
        await self._own.close()

    async def _run_due(self) -> None:
        for id, record in (await self._store.records(RECORDS)).items():
            if self._cluster.name not in record["done"]:
                await self._run(id, record["sealed"])
            elif set(await self._store.elsewhere.owners()) <= set(record["done"]):
                await self._store.swap_record(RECORDS, id, record, None)

    async def _run(self, id: str, sealed: str) -> PurgeReport:
        task = self._runs.get(id)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            for old in [key for key, each in self._runs.items() if each.done()][:-MAX_REMEMBERED]:
                del self._runs[old]
            task = self._runs[id] = asyncio.create_task(self._carry_out(id, sealed))
            ignore_failure(task)
        return await asyncio.shield(task)

    async def _carry_out(self, id: str, sealed: str) -> PurgeReport:
        async with self._lock:
            report = await self._own.purge(await asyncio.to_thread(self._vault.decrypt, sealed, PURPOSE))
            await self._mark(id, is_done=True)
            return report

    async def _mark(self, id: str, *, is_done: bool) -> None:
        def marked(record: Any) -> Any:
            others = [name for name in record["done"] if name != self._cluster.name] if record else []
            return record and record | {"done": others + [self._cluster.name] * is_done}

        await self._store.update_record(RECORDS, id, marked)

    async def _ask(self, topic: str, argument: Any) -> dict[str, PurgeReport | None]:
        """Returns each other machine's report, or None if it gave none."""

        async def ask(name: str) -> PurgeReport | None:
            try:
                return PurgeReport(**await self._cluster.call(name, topic, argument, seconds=ANSWER_SECONDS))
            except RequestError:
                return None

        names = [name for name in await self._store.elsewhere.owners() if name != self._cluster.name]
        return dict(zip(names, await asyncio.gather(*map(ask, names)), strict=True))

    async def _answer_preview(self, given: str) -> Any:
        return (await self._own.preview(given)).model_dump(mode="json")

    async def _answer_run(self, argument: list[str]) -> Any:
        return (await self._run(*argument)).model_dump(mode="json")


def _combined(own: PurgeReport, others: dict[str, PurgeReport | None]) -> PurgeReport:
    """Adds up the sessions. The rest is shared, so several machines may have found the same."""
    reports = [own, *filter(None, others.values())]
    return PurgeReport(
        sessions=[session for each in reports for session in each.sessions],
        memories=max((each.memories for each in reports), key=len),
        rules=max(each.rules for each in reports),
        schedules=max(each.schedules for each in reports),
        webhooks=max(each.webhooks for each in reports),
        providers=sorted({provider for each in reports for provider in each.providers}),
        kept=list(dict.fromkeys(place for each in reports for place in each.kept)),
        unreachable=list(dict.fromkeys(place for each in reports for place in each.unreachable)),
        waiting_for=[name for name, report in others.items() if report is None],
    )
