"""Remembers, for each project, which of the things that its repository would run the person has trusted or refused."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from broker.errors import NotFoundError
from broker.permissions.paths import PathPolicy
from broker.protocol.events import TrustItem
from broker.state.session import State
from broker.store import Store
from tools.common.text import shorten

RECORDS = "trust"
MAX_DECISIONS = 1000
"""For one project. The oldest go first, and are then asked about again."""
MAX_VERSIONS = 10
"""Of one item, since each branch may have its own."""
KEPT_CHARACTERS = 4000

TrustSource = Callable[[PathPolicy], Iterable[TrustItem]]
"""Finds what the workspace of `paths.state` would run or pull in. It runs in a thread, at the start of every turn."""


class TrustDecision(BaseModel, frozen=True):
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


class ProjectTrust(BaseModel, frozen=True):
    id: str
    project: str
    decisions: tuple[TrustDecision, ...] = Field(default=(), description="Newest first.")


class Trust:
    def __init__(self, store: Store, projects: Iterable[ProjectTrust]) -> None:
        self.sources: list[TrustSource] = []
        self._store = store
        self._projects = {each.project: each for each in projects}
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, store: Store) -> "Trust":
        return cls(store, map(ProjectTrust.model_validate, (await store.records(RECORDS)).values()))

    @property
    def projects(self) -> list[ProjectTrust]:
        return [each for _, each in sorted(self._projects.items())]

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
        async with self._lock:
            decisions = list(self._decisions(project))
            for item in reversed(items):
                versions = [each for each in decisions if each.is_about(item) and each.digest != item.digest]
                dropped = {item.digest, *(each.digest for each in versions[MAX_VERSIONS - 1 :])}
                decisions = [_decision(item, trusted), *(each for each in decisions if each.digest not in dropped)]
            await self._save(project, decisions[:MAX_DECISIONS])

    async def revoke(self, id: str, digest: str | None = None) -> None:
        """Forgets a project's decisions, or those about all versions of one item. The next turn asks again."""
        async with self._lock:
            for known in (each for each in self.projects if each.id == id):
                named = [each for each in known.decisions if digest in (None, each.digest)]
                if named:
                    kept = [each for each in known.decisions if not any(map(each.is_about, named))]
                    return await self._save(known.project, kept)
            raise NotFoundError("There is no such decision.")

    def _decisions(self, project: str) -> Sequence[TrustDecision]:
        return self._projects[project].decisions if project in self._projects else ()

    async def _save(self, project: str, decisions: Sequence[TrustDecision]) -> None:
        id = hashlib.sha256(project.encode()).hexdigest()[:16]
        if decisions:
            record = ProjectTrust(id=id, project=project, decisions=tuple(decisions))
            await self._store.put_record(RECORDS, id, record.model_dump(mode="json"))
            self._projects[project] = record
        else:
            await self._store.delete_record(RECORDS, id)
            self._projects.pop(project, None)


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
