"""Renders git's part of the Changes tab: what is uncommitted, and what differs from the base."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from broker.errors import ConflictError
from broker.sessions.git.differences import MAX_DETAILED, Difference, Scope
from broker.sessions.git.queries import GitQueries
from broker.state.session import State
from broker.workspaces.checkpoints.net_changes import NetChange
from broker.workspaces.git.status import GitStatus
from web.conversation import element_ids
from web.links import SessionLinks
from web.templating import macro

TEMPLATE = "git/changes.html"


@dataclass(frozen=True)
class RepositoryView:
    status: GitStatus | None = None
    problem: str | None = None
    """Why there is no status."""
    has_github: bool = False
    scope: Scope | None = None
    files: list[Difference] = field(default_factory=list)
    """Those of the scope."""
    committed: set[str] = field(default_factory=set)
    """Without a scope, the paths of the session's changes that are in a commit."""


async def look(
    git: GitQueries, state: State, scope: Scope | None, changes: Sequence[NetChange]
) -> RepositoryView | None:
    """Asks git for what the tab shows. Returns None outside a repository."""
    try:
        status = await git.status(state)
        has_github = await git.has_github(state, status)
        if scope is None:
            return RepositoryView(status, None, has_github, committed=await git.committed(state, status, changes))
        scope = scope if status.compared else "uncommitted"
        return RepositoryView(status, None, has_github, scope, await git.differences(state, status, scope))
    except ConflictError as error:
        return None if error.code == "no_repository" else RepositoryView(problem=error.message)


def render(links: SessionLinks, repository: RepositoryView, turns: dict[int, str], *, open_up_to: int) -> Markup:
    def row(file: Difference) -> Markup:
        query = {"old": file.old, "link": file.is_link or None, "version": file.version}
        source = element_ids.path(links, "git/diff", path=file.name, **query)
        return macro(TEMPLATE, "file")(element_ids.key(file.name), file, source, len(repository.files) <= open_up_to)

    return macro(TEMPLATE, "view")(repository, turns, list(map(row, repository.files[:MAX_DETAILED])))
