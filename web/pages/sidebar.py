"""Chooses what the sidebar lists: a page of sessions under a filter, and the workspaces to filter by."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from broker.sessions.queries import SessionPage, SessionQueries

MAX_ROWS = 1000
MAX_WORKSPACES = 50
MAX_RUNS_EACH = 10


@dataclass(frozen=True)
class Filter:
    q: str = ""
    workspace: str = ""
    archived: bool = False


async def context(queries: SessionQueries, *, limit: int) -> dict[str, object]:
    """Returns what base.html needs to draw the sidebar."""
    return {
        "filter": Filter(),
        "listing": await listing(queries, Filter(), limit=limit),
        "workspaces": labels(await queries.workspaces(MAX_WORKSPACES, everywhere=True)),
    }


async def listing(queries: SessionQueries, filter: Filter, *, limit: int, cursor: str | None = None) -> SessionPage:
    """Returns a page of sessions. The first page starts with all pinned ones, ahead of its `limit` others."""
    workspace = filter.workspace or None
    if filter.q:
        return await queries.search(filter.q, limit=limit, cursor=cursor, workspace=workspace)
    if filter.archived:
        return await queries.recent(limit=limit, cursor=cursor, workspace=workspace, archived=True)
    page = await queries.recent(limit=limit, cursor=cursor, workspace=workspace, pinned=False, runs_each=MAX_RUNS_EACH)
    if cursor:
        return page
    pinned = await queries.recent(limit=MAX_ROWS, workspace=workspace, pinned=True)
    return replace(page, sessions=[*pinned.sessions, *page.sessions])


def labels(workspaces: Collection[str]) -> dict[str, str]:
    """Returns each workspace's name, or its whole path where two share a name."""
    names = {path: PurePath(path).name for path in workspaces}
    uses = Counter(names.values())
    return {path: name if name and uses[name] == 1 else abbreviate(path) for path, name in names.items()}


def abbreviate(path: str) -> str:
    home = Path.home()
    return str("~" / PurePath(path).relative_to(home)) if PurePath(path).is_relative_to(home) else path
