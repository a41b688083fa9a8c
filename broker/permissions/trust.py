"""Remembers, for each project, which of the things that its repository would run the person has trusted or refused."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import NotFoundError, require_fewer
from broker.permissions.paths import PathPolicy
from broker.protocol.events import TrustItem
from broker.state.session import State
from broker.store import Store
from tools.common.text import shorten

RECORDS = "trust"
MAX_PROJECTS = 1000
MAX_DECISIONS = 1000
"""For one project. The oldest go first, and are then asked about again."""
MAX_VERSIONS = 10
"""Of one item, since each branch may have its own."""
KEPT_CHARACTERS = 4000

TrustSource = Callable[[PathPolicy], Iterable[TrustItem]]
"""Finds what the workspace of `paths.state` would run or pull in. It runs in a thread, at the start of every turn."""


class TrustDecision(BaseModel, frozen=True, defer_build=True):
    kind: str
    name: str
    text: str
    files: dict[str, str] = Field(description="The digest of each file that it would run, by path.")
    digest: str
    trusted: bool
    decided_at: datetime

    def is_about(self, item: "TrustItem | TrustDecision") -> bool:
        """Says whether it is about any version of the item."""
        return (self.kind, self.name) == (item.kind, item.name)


Decisions = Sequence[TrustDecision]


class ProjectTrust(BaseModel, frozen=True, defer_build=True):
    id: str
    project: str
    decisions: tuple[TrustDecision, ...] = Field(default=(), description="Newest first.")


class Trust:
    def __init__(self, store: Store) -> None:
        self.sources: list[TrustSource] = []
        self._store = store
        self._projects: dict[str, ProjectTrust] = {}
        """By the key of their project."""
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store) -> "Trust":
        self = cls(store)
        await self.load()
        store.watch_records(self.load, RECORDS)
        return self

    async def load(self) -> None:
        async with self._lock:
            projects = map(ProjectTrust.model_validate, (await self._store.records(RECORDS)).values())
            self._projects = {each.project: each for each in projects}

    @property
    def projects(self) -> list[ProjectTrust]:
        shown = self._store.projects.shown
        return [each.model_copy(update={"project": shown(key)}) for key, each in sorted(self._projects.items())]

    def verdict(self, state: State, item: TrustItem) -> bool | None:
        """Returns whether the person trusted exactly this content in the session's project, or None if not asked."""
        decisions = self._decisions(state.project_folder)
        return next((each.trusted for each in decisions if each.digest == item.digest), None)

    def is_trusted(self, state: State, item: TrustItem) -> bool:
        return self.verdict(state, item) is True

    def latest(self, state: State, item: TrustItem) -> TrustDecision | None:
        """Returns the newest decision about any version of an item."""
        return next((each for each in self._decisions(state.project_folder) if each.is_about(item)), None)

    def find(self, paths: PathPolicy) -> list[TrustItem]:
        """Returns all that a workspace would run or pull in. It reads the disk, so call it in a thread."""
        return list({item.digest: item for source in self.sources for item in source(paths)}.values())

    async def decide(self, project: str, items: Sequence[TrustItem], *, trusted: bool) -> None:
        def with_items(decisions: Decisions) -> Decisions:
            for item in reversed(items):
                versions = [each for each in decisions if each.is_about(item) and each.digest != item.digest]
                dropped = {item.digest, *(each.digest for each in versions[MAX_VERSIONS - 1 :])}
                decisions = [_decision(item, trusted), *(each for each in decisions if each.digest not in dropped)]
            return decisions[:MAX_DECISIONS]

        if (key := self._store.projects.key(project)) not in self._projects:
            things, advice = "projects with decisions about trust", "Revoke some in /settings, and answer again."
            require_fewer("too_many_projects", len(self._projects), MAX_PROJECTS, things, advice)
        await self._change(key, with_items)

    async def revoke(self, id: str, digest: str | None = None) -> None:
        """Forgets a project's decisions, or those about all versions of one item. The next turn asks again."""
        for known in (each for each in self._projects.values() if each.id == id):
            if named := [each for each in known.decisions if digest in (None, each.digest)]:
                return await self._change(known.project, partial(_without, named))
        raise NotFoundError("There is no such decision.")

    def _decisions(self, project: str) -> Decisions:
        known = self._projects.get(self._store.projects.key(project))
        return known.decisions if known else ()

    async def _change(self, key: str, change: Callable[[Decisions], Decisions]) -> None:
        id = record_id(key)

        def changed(record: Any) -> Any:
            decisions = tuple(change(ProjectTrust.model_validate(record).decisions if record else ()))
            return ProjectTrust(id=id, project=key, decisions=decisions).model_dump(mode="json") if decisions else None

        async with self._lock:
            if record := await self._store.update_record(RECORDS, id, changed):
                self._projects[key] = ProjectTrust.model_validate(record)
            else:
                self._projects.pop(key, None)


def record_id(project: str) -> str:
    return hashlib.sha256(project.encode()).hexdigest()[:16]


def _without(named: Decisions, decisions: Decisions) -> Decisions:
    return [each for each in decisions if not any(map(each.is_about, named))]


def _decision(item: TrustItem, trusted: bool) -> TrustDecision:
    return TrustDecision(
        kind=item.kind,
        name=item.name,
        text=shorten(item.text, KEPT_CHARACTERS),
        files={file.path: file.digest for file in item.files},
        digest=item.digest,
        trusted=trusted,
        decided_at=datetime.now(UTC),
    )
