"""Handles the answer to a question about trust, which holds for every session of the project."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from broker.agent import trust_gate
from broker.errors import NotFoundError, UnreadableLogError
from broker.permissions.trust import Trust
from broker.protocol import commands as c
from broker.sessions.registry import SessionRegistry
from broker.sessions.runner import SessionRunner
from broker.store import Store


@dataclass
class TrustAnswers:
    trust: Trust
    store: Store
    sessions: SessionRegistry
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def handle(self, runner: SessionRunner, answer: c.AnswerCommand) -> None:
        """Stores the decision, commits the answer, and lets the other sessions that ask the same go on."""
        async with self._lock:  # Of two answers at once, the one that the log takes must be the one that is stored.
            state = runner.journal.state
            question = trust_gate.asked(state)
            is_valid = question and question.question == answer.question and answer.value in question.choices
            if question and is_valid and not await self.store.knows_command(state.id, answer.id):
                await self.trust.decide(state.project_folder, question.items, trusted=answer.value == "allow")
            await runner.commands.handle(answer)
            for id in await self.store.unfinished():
                with suppress(NotFoundError, UnreadableLogError):
                    async with self.sessions.hold(id) as other:
                        await other.agent.trust.withdraw_decided()
