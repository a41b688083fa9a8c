"""Copies the branch that leads to an event, and the files that it names. Calls up to there bring their results."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime

from broker.agent import ending, plans
from broker.errors import NotFoundError
from broker.log import transcript
from broker.protocol import events as e
from broker.sessions.transfer import files
from broker.sessions.transfer.copy import BATCH_ENTRIES, TITLE_LENGTH, LogCopy
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.store import Store
from tools.common.text import one_line

SUFFIX = " (fork)"
CALL_EVENTS = (e.ToolStarted, e.SkillLoaded, e.TodosSet, e.PlanReviewed, e.ToolResult)


async def stage_fork(store: Store, state: State, seq: int, original: SessionFolder, folder: SessionFolder) -> LogCopy:
    """Stages a fork's log. Returns the finished copy, whose last entries have yet to be taken."""
    created = await _first_event(state, original, folder)
    if await plans.is_planning_again(store, state, await _next_message(store, state, seq)):
        created = created.model_copy(update={"mode": "plan", "mode_before_plan": state.mode})
    elif state.mode == "plan":
        created = created.model_copy(update={"mode_before_plan": state.mode_before_plan})
    copy = LogCopy(folder.session, created, datetime.now(UTC))
    referenced = files.ReferencedFiles(original)

    def add(entries: Sequence[e.LogEntry]) -> list[e.LogEntry]:
        for entry in entries:
            referenced.scan(entry.data)
            copy.add(entry.seq, entry.at, _relocated(entry, original, folder))
        return copy.take()

    async for entries in _up_to(store, state, seq):
        await store.stage(folder.session, await asyncio.to_thread(add, entries))
    await asyncio.to_thread(lambda: files.copy_files(referenced.paths(), original, folder))
    if await store.session(state.id) is None:
        raise NotFoundError("The session was deleted while it was being forked.")
    copy.add(state.seq, datetime.now(UTC), e.Configured(model=state.model, thinking=state.thinking or "auto"))
    title = state.session.title
    copy.finish(
        e.Titled(title=one_line(title.removesuffix(SUFFIX), TITLE_LENGTH - len(SUFFIX)) + SUFFIX, by="person"),
        e.Forked(session=state.id, title=title, up_to=seq),
    )
    return copy


async def _first_event(state: State, original: SessionFolder, folder: SessionFolder) -> e.SessionCreated:
    """Builds the fork's first event, with the mode and the sandbox that the original has now."""
    workspace = state.workspace
    if await original.is_scratch(workspace):
        workspace = await folder.make_scratch()
        await asyncio.to_thread(files.copy_scratch, original, folder)
    worktree = {"project": state.project, "branch": state.branch, "base": state.base}  # The two share it.
    return e.SessionCreated(workspace=workspace, mode=state.mode, sandbox=state.sandbox, **worktree)


async def _up_to(store: Store, state: State, seq: int) -> AsyncIterator[Sequence[e.LogEntry]]:
    branch = state if state.is_live(seq) else await transcript.branch_before(store, state, seq + 1)
    after = 0
    while batch := await transcript.entries(store, branch, after=after, before=seq + 1, limit=BATCH_ENTRIES):
        yield [entry for entry in batch if not isinstance(entry.event, e.Titled)]
        after = batch[-1].seq
    end = await _next_message(store, state, seq)
    while batch := await store.entries(state.id, after=seq, before=end, limit=BATCH_ENTRIES, types=CALL_EVENTS):
        yield batch
        seq = batch[-1].seq


async def _next_message(store: Store, state: State, seq: int) -> int:
    following = await store.entries(state.id, after=seq, limit=1, types=transcript.MESSAGES)
    return following[0].seq if following else state.seq + 1


def _relocated(entry: e.LogEntry, original: SessionFolder, folder: SessionFolder) -> e.StoredEvent:
    """Returns the event with its paths pointing into the fork's folder, since the original's may be deleted."""
    event, old = entry.event, original.from_home
    if isinstance(event, e.SessionCreated):
        return e.Configured(model=event.model, thinking=event.thinking)
    if isinstance(event, e.Rewound):  # The turn that it went back into was not stopped, though its end is missing.
        return ending.DONE
    if old not in entry.data:
        return event
    return event.model_validate_json(entry.data.replace(old, folder.from_home))
