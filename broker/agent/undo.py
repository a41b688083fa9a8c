"""Rewinding a session and reverting a file: a preview, the events, and the restore that those leave owed."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath

from broker import commands as c
from broker import events as e
from broker import transcript
from broker.agent.agent import Agent
from broker.checkpoints import branch
from broker.checkpoints.compare import Change, Checkpoint
from broker.checkpoints.git import NoCheckpoint
from broker.checkpoints.keeper import Checkpoints
from broker.checkpoints.restore import restore
from broker.checkpoints.shelf import Shelf
from broker.errors import Conflict, Refusal
from broker.journal import Rule
from broker.state import Restoring, State
from broker.store import Store
from tools.skills.active import ActiveSkill

log = logging.getLogger(__name__)

ACK_SECONDS = 5
"""How long an acknowledgement waits for the files. After that they follow."""
SKIPPED_NAMED = 20


@dataclass(frozen=True)
class Files:
    """What putting the files back would do."""

    present: Checkpoint | None = None
    target: Checkpoint | None = None
    changes: list[Change] = field(default_factory=list)
    note: str | None = None
    """Why they cannot be put back."""


@dataclass(frozen=True)
class Preview:
    event: e.UserMessage | e.Rewound
    prompts: int
    """How many of the person's messages would leave the conversation."""
    files: Files
    neighbours: list[e.Session]
    """Other sessions that are working in this folder, in one inside it, or in one around it."""


def require_idle(state: State) -> None:
    if state.status != "idle":
        raise Conflict("busy", "The session is working. Stop it, or let it finish, before going back.")


async def preview(store: Store, checkpoints: Checkpoints, state: State, seq: int) -> Preview:
    require_idle(state)
    event = await branch.destination(store, state, seq)
    prompts = sum([1 async for _ in transcript.read(store, state, after=seq - 1, types=[e.UserMessage])])
    files = await checkpoints.run(state, partial(_files, seq, event))
    others = [await store.session(id) for id in await store.unfinished() if id != state.id]
    return Preview(event, prompts, files, [it for it in others if it and _overlap(it.workspace, state.workspace)])


async def carry_out(agent: Agent, command: c.Rewind | c.Revert, skill: ActiveSkill | None) -> None:
    """Raises Refusal. The present is checkpointed before the event is committed, and files change only after that."""
    if await agent.services.store.knows_command(agent.state.id, command.id):
        return
    planned_in = agent.state
    require_idle(planned_in)
    rule = await (_rewind(agent, command, skill) if isinstance(command, c.Rewind) else _revert(agent, command))

    def unless_moved_on(state: State) -> list[e.Stored]:
        require_idle(state)
        if (state.active_at, state.abandoned) != (planned_in.active_at, planned_in.abandoned):
            raise Conflict("busy", "The session has moved on in the meantime. Try again.")
        return list(rule(state))

    await agent.journal.commit(unless_moved_on, command=command.id)
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.journal.until(lambda state: not state.restoring), ACK_SECONDS)


async def restore_files(agent: Agent) -> None:
    """The step that a rewind or a revert leaves owed, also to the next server."""
    assert agent.state.restoring
    try:
        outcome = await agent.services.checkpoints.run(agent.state, partial(_restore, agent.state.restoring))
    except NoCheckpoint as fault:
        outcome = e.Restored(error=fault.message)
    except Exception as error:  # With no turn to fail, the step would stay owed for ever.
        log.exception("The files of session %s could not be restored", agent.state.id)
        outcome = e.Restored(error=f"Moorage met an unexpected error ({type(error).__name__}).")
    await agent.journal.append(outcome)


async def _rewind(agent: Agent, command: c.Rewind, skill: ActiveSkill | None) -> Rule:
    store, seq = agent.services.store, command.seq
    event = await branch.destination(store, agent.state, seq)
    following: list[e.Stored] = []
    if command.model and command.model != agent.state.model:
        following.append(e.Configured(model=command.model))
    if command.resend or command.text is not None:
        if not isinstance(event, e.UserMessage):
            raise Refusal("invalid", "Undoing a rewind sends no message.")
        text, skill = (event.text, event.skill) if command.text is None else (command.text, skill)
        following.append(
            e.MessageQueued(
                message=command.id, text=text, delivery="follow_up", attachments=event.attachments, skill=skill
            )
        )
    rewound = await branch.rewound(store, agent.state, seq)
    files = await agent.services.checkpoints.run(agent.state, partial(_files, seq, event))
    if command.files and files.note:
        raise NoCheckpoint(f"{files.note} The conversation alone can still go back.")
    ids = {
        "saved": files.present and files.present.id,
        "restores": files.target.id if command.files and files.target and files.changes else None,
    }
    return lambda state: [
        rewound.model_copy(update={**ids, "abandoned": (*rewound.abandoned, (seq, state.seq))}),
        *following,
    ]


async def _revert(agent: Agent, command: c.Revert) -> Rule:
    event = (await transcript.entry_at(agent.services.store, agent.state.id, command.seq)).event
    files = await agent.services.checkpoints.run(agent.state, partial(_files, command.seq, event))
    if files.note:
        raise NoCheckpoint(files.note)
    if not (files.present and files.target and any(change.name == command.path for change in files.changes)):
        raise Conflict("nothing_to_revert", "That file is already as it was then.")
    undoes = isinstance(event, e.Reverted)
    reverted = e.Reverted(path=command.path, undoes=undoes, saved=files.present.id, restores=files.target.id)
    return lambda _: [reverted]


def _files(seq: int, event: e.Stored, shelf: Shelf) -> Files:
    present = None
    try:
        present = shelf.take()
        if isinstance(event, e.Rewound | e.Reverted):
            target = shelf.get(event.saved or "")
        else:
            target = shelf.before(seq) or present
        return Files(present, target, shelf.changes(present, target))
    except NoCheckpoint as fault:
        return Files(present, note=fault.message)


def _restore(owed: Restoring, shelf: Shelf) -> e.Restored:
    changes = shelf.changes(shelf.get(owed.saved), shelf.get(owed.target), counted=False)
    wanted = [change for change in changes if owed.path in (None, change.name)]
    skipped = restore(shelf.git, shelf.workspace, wanted)
    names = tuple(change.name for change in skipped[:SKIPPED_NAMED])
    return e.Restored(path=owed.path, files=len(wanted) - len(skipped), skipped=len(skipped), skipped_paths=names)


def _overlap(one: str, other: str) -> bool:
    return PurePath(one).is_relative_to(other) or PurePath(other).is_relative_to(one)
