"""Says which machine a schedule or a webhook belongs to. A Moorage of one machine stores no name, and has them all."""

from collections.abc import Awaitable, Callable
from typing import Any

from broker.cluster.cluster import Cluster
from broker.errors import NotFoundError
from broker.store import Store
from broker.store.machines import CLUSTER, LAST_HOME, Machine

Check = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]


class TriggerPlaces:
    def __init__(self, store: Store, cluster: Cluster | None) -> None:
        self._store = store
        self._cluster = cluster

    @property
    def here(self) -> str | None:
        return self._cluster.name if self._cluster else None

    @property
    def offered(self) -> list[Machine]:
        return list(self._cluster.machines.values()) if self._cluster else []

    def is_own(self, machine: str | None) -> bool:
        return self._cluster is None or machine == self._cluster.name

    def is_away(self, machine: str | None) -> bool:
        return self._cluster is not None and not self._cluster.is_online(machine or "")

    async def chosen(self, machine: str | None) -> str | None:
        """Returns the name to store for a machine that was asked for, or left out. Raises NotFoundError."""
        if self._cluster:
            return (await self._cluster.find(machine or self._cluster.name)).name
        if machine and machine != self._store.machine:
            raise NotFoundError(f"There is no machine named {machine[:80]!r}.")
        return None

    async def adopts_unplaced(self) -> bool:
        """Says whether what was stored without a machine is this one's, since it is from when its home was alone."""
        if self._cluster is None:
            return False
        return self._store.projects.first == self.here or await self._store.record(CLUSTER, LAST_HOME) is None

    def checker(self, topic: str, check: Check) -> Callable[[str | None, dict[str, Any]], Awaitable[dict[str, Any]]]:
        """Returns a function that runs a check of folders, models and sandboxes on the machine that has them."""
        cluster = self._cluster
        if cluster:
            cluster.handle(topic, check)

        async def check_on(machine: str | None, fields: dict[str, Any]) -> dict[str, Any]:
            return await (cluster.call(machine, topic, fields) if cluster and machine else check(fields))

        return check_on
