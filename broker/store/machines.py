"""Stores which machines have joined, and when each was last seen. All times are the database's own."""

import json
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, func, inspect, select

from broker.errors import ConflictError, NotFoundError, StartupError
from broker.store import records
from broker.store.database.tables import LEASE, machines, sessions, upsert, workspaces

PROTOCOL = 1
"""Raised when machines of two versions could no longer work together."""
CLUSTER, KEY_CHECK, LAST_HOME = "cluster", "key_check", "last_home"
FORGOTTEN = "forgotten_machines"
MAX_MACHINES = 200

_PUT = upsert(machines)


class MachineFacts(BaseModel, frozen=True, defer_build=True):
    """What a machine says of itself."""

    version: str = ""
    protocol: int = PROTOCOL
    workspace: str = Field(default="", description="Its default workspace.")
    working: int = Field(default=0, description="How many of its sessions are working.")
    load: float = Field(default=0, description="Its load average over a minute, for each core.")
    has_nats: bool = Field(default=True, description="Whether it reaches NATS.")


class Machine(MachineFacts, frozen=True):
    name: str
    online: bool
    seen_at: datetime
    epoch: int = Field(default=0, description="Rises at each of its starts.")


@dataclass(frozen=True)
class JoinRequest:
    """Describes a server that wants to join."""

    name: str
    home: str
    """The id of its home. Only the home that has had a name can take it again."""
    key_check: str
    """Derived from MOORAGE_SECRETS_KEY."""
    facts: MachineFacts
    is_restored: bool = False
    """Whether its home has just come from a backup, and so may be the copy of one that is in use."""


def all_machines(connection: Connection) -> list[Machine]:
    now = _now(connection)
    return [_machine(row, now) for row in connection.execute(select(machines).order_by(machines.c.name))]


def owners(connection: Connection) -> list[str]:
    names = select(machines.c.name).union(select(sessions.c.machine).where(sessions.c.machine.is_not(None)))
    return sorted(connection.scalars(names))


def exist(connection: Connection) -> bool:
    """Says whether the database has the table of machines yet. Called outside a transaction."""
    with connection.begin():
        return inspect(connection).has_table(machines.name)


def require_may_join(connection: Connection, request: JoinRequest) -> None:
    """Raises StartupError unless a server may join under its name."""
    name = request.name
    if records.get(connection, CLUSTER, KEY_CHECK) not in (None, request.key_check):
        raise StartupError("MOORAGE_SECRETS_KEY is not the one that the other machines have.")
    joined = all_machines(connection)
    if len(joined) >= MAX_MACHINES and all(other.name != name for other in joined):
        raise StartupError(f"The limit of {MAX_MACHINES} machines is reached. Forget one in /settings.")
    for other in joined:
        if other.online and other.name == name and request.is_restored:
            raise StartupError(
                f"This home is from a backup, and {name} is online. Stop it; a killed one counts as online for 20 s."
            )
        if other.online and other.name != name and other.protocol != request.facts.protocol:
            raise StartupError(
                f"Moorage {request.facts.version} cannot work with {other.version}, which {other.name} runs. "
                "Stop the machines of the older version, and upgrade them."
            )
    for row in connection.execute(select(machines.c.name, machines.c.home)).all():
        if row.name == name and row.home != request.home:
            raise StartupError(f"Another home has the name {name}. Set MOORAGE_MACHINE to a name of this one's own.")
        if row.name != name and row.home == request.home:
            raise StartupError(f"This home has joined as {row.name}. Set MOORAGE_MACHINE={row.name}.")


def admit(connection: Connection, request: JoinRequest) -> int:
    """Gives a server that may join its name, and returns its new epoch. The caller keeps other joins out."""
    name = request.name
    last: int = connection.scalar(select(machines.c.epoch).where(machines.c.name == name)) or 0
    # By the clock, so that none comes twice, even after the database was restored.
    epoch = max(last + 1, int(_now(connection).timestamp() * 1000))
    for label, forgotten in records.of_kind(connection, FORGOTTEN).items():
        epoch = max(epoch, forgotten["epoch"] + 1)  # Its server may still run, and must not pass for this one.
        if forgotten["home"] == request.home:
            rename_own(connection, label, name)
            records.delete(connection, FORGOTTEN, label)
    records.put(connection, CLUSTER, KEY_CHECK, f'"{request.key_check}"')
    state = {"epoch": epoch, "seen_at": _now(connection), "has_left": False}
    connection.execute(_PUT, {"name": name, "home": request.home, "facts": request.facts.model_dump_json(), **state})
    if records.get(connection, CLUSTER, LAST_HOME) in (None, request.home):  # They are from when it was alone.
        rename_own(connection, None, name)
        records.put(connection, CLUSTER, LAST_HOME, f'"{request.home}"')
    return epoch


def admit_alone(connection: Connection, home: str) -> None:
    """Checks that a server without NATS may have the whole database. Raises StartupError."""
    if others := list(connection.scalars(select(machines.c.name).where(machines.c.home != home))):
        raise StartupError(f"This database is shared with the machine {others[0]}. Set MOORAGE_NATS_URL to join it.")
    records.put(connection, CLUSTER, LAST_HOME, f'"{home}"')
    if name := connection.scalar(select(machines.c.name)):
        rename_own(connection, name, None)


def rename_own(connection: Connection, old: str | None, new: str | None) -> None:
    """Files all that is one machine's under another name. A machine that works alone has none."""
    connection.execute(sessions.update().where(sessions.c.machine == old).values(machine=new))
    folders = list(connection.scalars(select(workspaces.c.workspace).filter_by(machine=old or "")))
    connection.execute(workspaces.delete().filter_by(machine=new or "").where(workspaces.c.workspace.in_(folders)))
    connection.execute(workspaces.update().filter_by(machine=old or "").values(machine=new or ""))
    for kind in records.OF_A_MACHINE:
        records.hand_over(connection, kind, old, new)


def require_away(connection: Connection, name: str) -> None:
    """Raises ConflictError if a machine's lease has not run out."""
    if any(it.name == name and it.online for it in all_machines(connection)):
        raise ConflictError("machine_online", f"The machine {name} is online. Stop it first.")


def forget(connection: Connection, name: str) -> None:
    """Removes a machine that is away, and frees its name. Its home gets its sessions back if it ever joins again."""
    row = connection.execute(select(machines).filter_by(name=name).with_for_update()).first()
    if row is None:
        raise NotFoundError("There is no such machine.")
    require_away(connection, name)
    earlier = records.of_kind(connection, FORGOTTEN)
    labels = (f"{name} (forgotten{f' {number + 1}' if number else ''})" for number in range(len(earlier) + 1))
    label = next(it for it in labels if it not in earlier)
    rename_own(connection, name, label)
    records.put(connection, FORGOTTEN, label, json.dumps({"home": row.home, "epoch": row.epoch}))
    connection.execute(machines.delete().filter_by(name=name))


def renew(connection: Connection, name: str, facts: MachineFacts, *, has_left: bool = False) -> None:
    values = {"seen_at": _now(connection), "has_left": has_left, "facts": facts.model_dump_json()}
    connection.execute(machines.update().where(machines.c.name == name).values(values))


def _now(connection: Connection) -> datetime:
    now: datetime = connection.scalar(select(func.clock_timestamp()))
    return now


def _machine(row: Row[tuple[object, ...]], now: datetime) -> Machine:
    facts = MachineFacts.model_validate_json(row.facts)
    online = not row.has_left and now - row.seen_at < LEASE
    return Machine(name=row.name, online=online, seen_at=row.seen_at, epoch=row.epoch, **dict(facts))
