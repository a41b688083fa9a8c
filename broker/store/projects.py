"""Names projects in what is stored. A project is a folder on one machine, so one path can be several projects.

A Moorage of one machine stores the path alone. The home that had the database first goes on doing so when others join,
which keeps all that it has stored its own. The others store `machine:path`.
"""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from broker.store import records
from broker.store.database.tables import machines
from broker.store.machines import CLUSTER, LAST_HOME


@dataclass(frozen=True)
class ProjectKeys:
    machine: str | None = None
    """This machine, if it is one of several."""
    first: str | None = None
    """The machine whose projects are stored by their path alone, if it has joined."""

    def key(self, project: str) -> str:
        """Returns how a project is stored. It is given as a folder of this machine, or as `machine:folder`."""
        machine, folder = _split(project)
        machine = machine or self.machine
        return folder if machine in (None, self.first) else f"{machine}:{folder}"

    def shown(self, key: str) -> str:
        """Returns a name for a stored project that means the same on every machine."""
        return f"{self.first}:{key}" if self.first and not _split(key)[0] else key

    def name(self, project: str) -> str:
        """Returns that name for a project that is given as to `key`."""
        return self.shown(self.key(project))


def keys_of(connection: Connection, home: str) -> ProjectKeys:
    """Returns the keys that a home uses, by its id."""
    names = {row.home: row.name for row in connection.execute(select(machines.c.home, machines.c.name))}
    return ProjectKeys(names.get(home), names.get(records.get(connection, CLUSTER, LAST_HOME)))


def _split(project: str) -> tuple[str | None, str]:
    machine, separator, rest = project.partition(":/")
    return (machine, f"/{rest}") if separator and "/" not in machine else (None, project)
