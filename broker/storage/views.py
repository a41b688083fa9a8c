"""Defines what the person is told about storage."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from broker.storage.measuring import Kind

Removal = Literal["archived", "runs", "sessions", "checkpoints", "outputs", "temporary", "browser", "copies", "unowned"]
"""A way to free space that loses something. The first three delete sessions."""
DELETIONS = ("archived", "runs", "sessions")
OF_THE_HOME = ("browser", "copies", "unowned")


@dataclass(frozen=True)
class SessionSize:
    """A session with its sub-agents. `size` is null where only the sum of several is known."""

    id: str
    title: str
    used_at: datetime
    size: int | None
    is_kept: bool = False


@dataclass(frozen=True)
class StorageReport:
    """Sizes in bytes. `spare` is the part of `size` that can go with no loss."""

    size: int
    spare: int
    free_on_disk: int
    database: Literal["sqlite", "postgresql"]
    kinds: dict[Kind, int]
    sessions: list[SessionSize]
    is_partial: bool


@dataclass(frozen=True)
class RemovalPlan:
    """What a removal would take, and about how many bytes that frees. `more` are left for a second one."""

    before: datetime
    size: int
    sessions: list[SessionSize]
    more: int
    files: list[str]


@dataclass(frozen=True)
class RemovalOutcome:
    """The sessions that were spared, since they have been used or pinned meanwhile."""

    kept: list[str]
