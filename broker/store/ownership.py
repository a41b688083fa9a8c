"""Says which sessions belong to this machine. Only their owner writes them.

A Moorage of one machine owns them all, and stores no name, so that its host may be renamed.
"""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Engine, true

from broker.store.database.tables import sessions


@dataclass(frozen=True)
class Owner:
    name: str = "local"
    is_in_cluster: bool = False

    @property
    def stored_name(self) -> str | None:
        return self.name if self.is_in_cluster else None


def set_owner(engine: Engine, owner: Owner) -> None:
    """Names the machine that the engine's connections work for."""
    engine.update_execution_options(moorage_owner=owner)


def owner_of(connection: Connection) -> Owner:
    owner: Owner = connection.get_execution_options().get("moorage_owner", Owner())
    return owner


def is_own(connection: Connection) -> ColumnElement[bool]:
    """Returns a condition on `sessions`."""
    owner = owner_of(connection)
    return sessions.c.machine == owner.name if owner.is_in_cluster else true()


def machine_named(connection: Connection, stored: str | None) -> str:
    """Returns the machine of a session whose row has this name."""
    owner = owner_of(connection)
    return (stored or "") if owner.is_in_cluster else owner.name
