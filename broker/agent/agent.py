"""What the steps of the loop work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from broker.agent.history import History
from broker.checkpoints.keeper import Checkpoints
from broker.folder import Folder
from broker.journal import Journal
from broker.models.catalogue import Catalogue
from broker.models.wires import Wires
from broker.permissions import Permissions
from broker.spending import Budget
from broker.state import State, Turn
from broker.store import Store
from tools.equipment import Equipment
from tools.extensions.registry import Registry
from tools.skills.library import Library


@dataclass(frozen=True)
class Services:
    """What all sessions share."""

    home: Path
    store: Store
    catalogue: Catalogue
    wires: Wires
    budget: Budget
    permissions: Permissions
    tools: Registry
    secrets: tuple[str, ...]
    skills: Library
    checkpoints: Checkpoints
    equipment: Mapping[str, Equipment]
    """By the name of its tool."""


class Agent:
    """One awake session. Nothing here outlasts a restart, and nothing here needs to."""

    def __init__(self, journal: Journal, services: Services) -> None:
        self.journal = journal
        self.services = services
        self.folder = Folder(services.home, journal.state.id)
        self.history = History(services.store)
        self.retries = 0
        self.overflows = 0

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def turn(self) -> Turn:
        """For the steps that are only ever owed during a turn."""
        assert self.state.turn
        return self.state.turn
