"""Rewinds a session or reverts a file: previews it, commits its event, and then restores the files."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from broker.agent import plans
from broker.errors import ConflictError, RequestError, StoreUnavailableError
from broker.log import transcript
from broker.log.journal import Decision, Journal
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store
from broker.workspaces.checkpoints import branch, undo
from broker.workspaces.checkpoints.repository import LOST, NoCheckpointError
from broker.workspaces.checkpoints.service import Checkpoints
from broker.workspaces.checkpoints.tracker import overlap
from broker.workspaces.checkpoints.undo import UndoPlan, UndoScope
from tools.skills.active import ActiveSkill

log = logging.getLogger(__name__)

ACK_SECONDS = 5
"""How long an acknowledgement waits for the files. After that they follow."""


@dataclass(frozen=True)
class UndoPreview:
    event: e.UserMessage | e.Rewound
    prompts: int
    """How many of the person's messages would leave the conversation."""
    files: UndoPlan
    neighbours: list[e.Session]
    """Other sessions that are working in this folder, in one inside it, or in one around it."""


def require_idle(state: State) -> None:
    if state.status != "idle":
        raise ConflictError("busy", "The session is working. Stop it, or let it finish, before going back.")


async def preview(store: Store, checkpoints: Checkpoints, state: State, seq: int) -> UndoPreview:
    require_idle(state)
    event = await branch.destination(store, state, seq)
    prompts = sum([1 async for _ in transcript.read(store, state, after=seq - 1, types=[e.UserMessage])])
    files = await undo.plan(checkpoints, store, state, await undo.rewind_scope(store, state, seq))
    others = [await store.session(id) for id in await store.unfinished() if id != state.id]
    return UndoPreview(event, prompts, files, [it for it in others if it and overlap(it.workspace, state.workspace)])


@dataclass
class Undo:
    journal: Journal
    store: Store
    checkpoints: Checkpoints

    async def carry_out(self, command: c.Rewind | c.Revert, skill: ActiveSkill | None) -> None:
        """Commits a rewind or a revert. Files change only after that. Raises RequestError."""
        if await self.store.knows_command(self.journal.state.id, command.id):
            return
        planned_in = self.journal.state
        require_idle(planned_in)
        decide = await (self._rewind(command, skill) if isinstance(command, c.Rewind) else self._revert(command))

        def unless_moved_on(state: State) -> list[e.StoredEvent]:
            require_idle(state)
            if (state.active_at, state.abandoned) != (planned_in.active_at, planned_in.abandoned):
                raise ConflictError("busy", "The session has moved on in the meantime. Try again.")
            return list(decide(state))

        await self.journal.commit(unless_moved_on, command=command.id)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.journal.until(lambda state: not state.restoring), ACK_SECONDS)

    async def restore_files(self) -> None:
        """Puts the files back after a rewind or a revert has been committed, also after a restart."""
        state = self.journal.state
        assert state.restoring
        event = (await transcript.entry_at(self.store, state.id, state.restoring)).event
        assert isinstance(event, e.Rewound | e.Reverted)
        try:
            outcome = await undo.restore_files(self.checkpoints, self.store, state, state.restoring, event)
        except NoCheckpointError as error:
            outcome = e.Restored(error=error.message)
        except StoreUnavailableError:
            raise
        except Exception as error:  # With no turn to fail, the step would stay due for ever.
            log.exception("The files of session %s could not be restored", self.journal.state.id)
            outcome = e.Restored(error=f"Moorage met an unexpected error ({type(error).__name__}).")
        await self.journal.append(outcome)

    async def _rewind(self, command: c.Rewind, skill: ActiveSkill | None) -> Decision:
        store, seq = self.store, command.seq
        event = await branch.destination(store, self.journal.state, seq)
        following: list[e.StoredEvent] = []
        if command.model and command.model != self.journal.state.model:
            following.append(e.Configured(model=command.model))
        if await plans.is_planning_again(store, self.journal.state, seq):
            following.append(e.Configured(mode="plan"))
        if command.resend or command.text is not None:
            if not isinstance(event, e.UserMessage):
                raise RequestError("invalid", "Undoing a rewind sends no message.")
            text, skill = (event.text, event.skill) if command.text is None else (command.text, skill)
            following.append(
                e.MessageQueued(
                    message=command.id,
                    text=text,
                    delivery="follow_up",
                    attachments=event.attachments,
                    skill=skill,
                    sender="webhook" if event.sender == "webhook" and "<untrusted_webhook>" in text else "person",
                )
            )
        rewound = await branch.rewound(store, self.journal.state, seq)
        if command.files or command.paths is not None:
            scope = await undo.rewind_scope(store, self.journal.state, seq)
            plan = await undo.plan(self.checkpoints, store, self.journal.state, scope)
            if plan.note and not plan.changes:
                raise NoCheckpointError(f"{plan.note} The conversation alone can still go back.")
            if plan.changes:
                files = {"restores": _files_before(seq), "paths": command.paths, "picks": command.picks}
                rewound = rewound.model_copy(update=files)

        def decide(state: State) -> list[e.StoredEvent]:
            here = {"saved": _files_before(state.seq + 1), "abandoned": (*rewound.abandoned, (seq, state.seq))}
            return [rewound.model_copy(update=here), *following]

        return decide

    async def _revert(self, command: c.Revert) -> Decision:
        seq = command.seq
        undoes = isinstance((await transcript.entry_at(self.store, self.journal.state.id, seq)).event, e.Reverted)
        plan = await undo.plan(self.checkpoints, self.store, self.journal.state, UndoScope(seq, command.path, undoes))
        if not plan.changes:
            raise (
                NoCheckpointError(plan.note)
                if plan.note
                else ConflictError("nothing_to_revert", "That file is already as it was.")
            )
        change = plan.changes[0]
        if change.obstacle == "conflict":
            raise ConflictError(
                "merge_conflict", "The file was left as it is: the same lines have been changed again since."
            )
        if change.obstacle:
            raise NoCheckpointError(LOST if change.obstacle == "lost" else "The file is too large for checkpoints.")
        return lambda state: [
            e.Reverted(
                path=command.path,
                undoes=undoes,
                to=seq,
                removes=change.new is None,
                saved=_files_before(state.seq + 1),
                restores=_files_before(seq),
            )
        ]


def _files_before(seq: int) -> str:
    """Names the files as they are without the session's changes from a seq on."""
    return f"before-{seq}"
