"""Renders the list of changed files. Each one's diff is fetched when it is opened."""

import asyncio

from markupsafe import Markup

from broker.protocol import events as e
from broker.protocol.file_change import LINK
from broker.sessions.changes import ChangeQueries
from broker.sessions.git.differences import Scope
from broker.sessions.git.queries import GitQueries
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from broker.workspaces.checkpoints.capture import MAX_FILE_BYTES
from broker.workspaces.checkpoints.net_changes import NetChange
from tools.common.text import human_size, one_line, valid
from web.changes import git_view
from web.conversation import element_ids
from web.links import SessionLinks
from web.templating import macro

TEMPLATE = "changes/panel.html"
TURNS_OFFERED = 50
FILES_LISTED = 300
LEFT_OUT_LISTED = 50
OPEN_UP_TO = 8
"""With more files than this, all start folded."""


async def render(
    queries: SessionQueries,
    changes: ChangeQueries,
    git: GitQueries,
    links: SessionLinks,
    state: State,
    turn: int | None,
    scope: Scope | None = None,
) -> Markup:
    """Renders git's view in a scope, a turn's changes, or the whole session's if neither is given or still there."""
    turn = turn if turn and state.is_live(turn) else None
    found = await changes.review(state, turn)
    offered = sorted({*found.turns[-TURNS_OFFERED:], *filter(None, [turn])}, reverse=True)
    turns = {seq: await _label(queries, state, seq) for seq in offered}

    repository = await git_view.look(git, state, scope, found.changes[:FILES_LISTED])
    if repository and repository.scope:
        return await asyncio.to_thread(git_view.render, links, repository, turns, open_up_to=OPEN_UP_TO)
    committed = repository.committed if repository else set()
    labels = await git.names_on_branches(change.name for change in found.changes[:FILES_LISTED])

    def file(change: NetChange, is_open: bool) -> Markup:
        label = labels.get(change.name, change.name)
        return _file(links, change, label, found.since, is_open, is_committed=change.path in committed)

    def draw() -> Markup:
        own = [change for change in found.changes if change.is_own]
        others = [change for change in found.changes if not change.is_own]
        left_out = sorted(found.left_out.items(), key=lambda item: (item[1] == "ignored", item[0]))
        return macro(TEMPLATE, "view")(
            review=found,
            repository=repository,
            turn=turn,
            turns=turns,
            own=own,
            own_rows=[file(change, len(own) <= OPEN_UP_TO) for change in own[:FILES_LISTED]],
            others=others,
            other_rows=[file(change, False) for change in others[:FILES_LISTED]],
            patch=f"{links.api}/changes/patch{f'?turn={turn}' if turn else ''}",
            left_out=[(valid(path), reason) for path, reason in left_out[:LEFT_OUT_LISTED]],
            limit=human_size(MAX_FILE_BYTES),
        )

    return await asyncio.to_thread(draw)


async def _label(queries: SessionQueries, state: State, seq: int) -> str:
    event = (await queries.entry(state.id, seq)).event
    return (
        one_line(event.text, 60) or "Attached files" if isinstance(event, e.UserMessage) else "A turn that carried on"
    )


def _file(
    links: SessionLinks, change: NetChange, label: str, since: int | None, is_open: bool, *, is_committed: bool
) -> Markup:
    old, new = change.old, change.new
    is_link = any(version and version.mode == LINK for version in (old, new))
    query = {"old": old and old.blob, "new": new and new.blob, "link": is_link or None}
    return macro(TEMPLATE, "file")(
        key=element_ids.key(change.name),
        change=change,
        label=label,
        source=element_ids.path(links, "changes/diff", path=change.name, **query),
        since=since,
        is_open=is_open,
        is_committed=is_committed,
    )
