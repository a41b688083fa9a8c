"""Keeps messages, answers and stops for a machine that cannot be reached, and delivers those that waited here."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from broker.errors import (
    ConflictError,
    NotFoundError,
    OtherMachineError,
    RequestError,
    StoreUnavailableError,
    UnreadableLogError,
)
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.secrets.named import NamedSecrets
from broker.sessions.decisions import MAX_WAITING_MESSAGES, decide
from broker.sessions.registry import SessionRegistry
from broker.sessions.runner import SessionRunner
from broker.state.session import QueuedMessage, State
from broker.store import Store
from broker.store.sessions.waiting import masked

log = logging.getLogger(__name__)

Handle = Callable[[SessionRunner, c.Command], Awaitable[None]]


class WaitingCommands:
    def __init__(
        self,
        store: Store,
        secrets: NamedSecrets,
        sessions: SessionRegistry,
        handle: Handle,
        read_state: Callable[[str], Awaitable[State]],
    ) -> None:
        self._store = store.elsewhere
        self._knows_command = store.knows_command
        self._read_state = read_state
        self._secrets = secrets
        self._sessions = sessions
        self._handle = handle
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def send(self, id: str, command: c.Command) -> None:
        """Handles a command after all that have waited, or else keeps it for the owner. Raises RequestError."""
        if isinstance(command, c.WithdrawMessage) and await self._store.withdraw_waiting(
            id, command.message, command.id
        ):
            return
        try:
            async with self._sessions.hold(id) as runner:
                await self._deliver(runner)
                await self._handle(runner, command)
        except OtherMachineError as error:
            machine, _, _ = await self._store.look(id)
            if machine != error.machine:  # It is about another session, such as a sub-agent.
                raise
            await self._keep(id, command, machine)

    async def deliver_before_recovery(self) -> None:
        """Delivers to the unfinished sessions at the start, so that a Stop which has waited comes before any call."""
        for id in await self._store.own_with_waiting():
            with suppress(NotFoundError, OtherMachineError, UnreadableLogError):
                await self._sessions.recover_after(id, self._deliver)

    async def deliver_all(self) -> None:
        for id in await self._store.own_with_waiting():
            with suppress(NotFoundError, OtherMachineError, UnreadableLogError):
                async with self._sessions.hold(id) as runner:
                    await self._deliver(runner)
                await self._store.remove_done(id)

    async def _keep(self, id: str, command: c.Command, machine: str) -> None:
        if isinstance(command, c.MarkSeen) or await self._knows_command(id, command.id):
            return  # By the time that a mark arrived, it could hide newer news.
        if isinstance(command, c.Send):
            if not (command.text.strip() or command.attachments):
                raise RequestError("invalid", "The message is empty.")
        elif isinstance(command, c.AnswerCommand):
            await self._check_answer(id, command)
        elif not isinstance(command, c.Abort):
            refusal = f"The machine {machine} cannot be reached. Only messages, answers and Stop can wait for it."
            raise ConflictError("other_machine", refusal)
        stored = await asyncio.to_thread(masked, command.model_dump_json(), self._secrets.masker.mask)
        await self._store.add_waiting(id, command.id, stored, is_limited=isinstance(command, c.Send))

    async def _check_answer(self, id: str, answer: c.AnswerCommand) -> None:
        """Reads the log after the waiting commands, since the owner may move one from those to it meanwhile."""
        for other in map(c.COMMAND.validate_json, await self._store.waiting(id)):
            if isinstance(other, c.AnswerCommand) and other.question == answer.question and other.id != answer.id:
                raise ConflictError("not_open", "An answer to that question is waiting for the machine already.")
        state = await self._read_state(id)
        if not await self._knows_command(id, answer.id):
            decide(state, answer)

    async def _deliver(self, runner: SessionRunner) -> None:
        """Handles a session's waiting commands in order. Their ids make each act once, whenever this is cut short."""
        id, is_full = runner.journal.state.id, False
        async with self._locks.setdefault(id, asyncio.Lock()):
            stored = await self._store.waiting(id)
            for command in map(c.COMMAND.validate_json, stored):
                is_full |= len(runner.journal.state.queue) >= MAX_WAITING_MESSAGES
                if not (is_full and isinstance(command, c.Send)) and await self._store.take_waiting(id, command.id):
                    await self._deliver_one(runner, command)
            if stored:
                await self._store.remove_done(id)

    async def _deliver_one(self, runner: SessionRunner, command: c.Command) -> None:
        try:
            await self._handle(runner, command)
        except StoreUnavailableError:
            raise
        except RequestError as error:  # Nobody is there to be told, so the message goes without what it cannot have.
            log.warning("Session %s: a command that had waited was refused: %s", runner.journal.state.id, error.message)
            if message := as_plain_message(command):
                await runner.commands.deliver(message, invocation="")
            else:
                await runner.journal.commit(lambda _: [], command=command.id)


def as_plain_message(command: c.Command) -> QueuedMessage | None:
    """Returns the person's own words in a command as a message, which only names any attachments."""
    if isinstance(command, c.AnswerCommand):
        value = "" if command.value.strip() in ("allow", "deny") else command.value
        words = "\n\n".join(each for each in (value, command.reason, command.text) if each and each.strip())
        return QueuedMessage(command.id, words, "steer") if words else None
    if not isinstance(command, c.Send):
        return None
    missing = "".join(f"\n[The attachment {name} did not come along.]" for name in command.attachments)
    delivery: e.Delivery = "steer" if command.type == "steer" else "follow_up"
    return QueuedMessage(command.id, f"{command.text}{missing}".lstrip("\n"), delivery, unattended=command.unattended)
