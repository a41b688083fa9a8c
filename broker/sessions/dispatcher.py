"""Hands a command to its session, and sees to what it means for the session's worktree and for other sessions."""

from contextlib import suppress

from broker.agent import trust_gate
from broker.errors import NotFoundError, UnreadableLogError
from broker.protocol import commands as c
from broker.services import Services
from broker.sessions.registry import SessionRegistry
from broker.sessions.runner import SessionRunner
from broker.sessions.trust_answers import TrustAnswers


class Dispatcher:
    def __init__(self, services: Services, sessions: SessionRegistry) -> None:
        self._store = services.store
        self._worktrees = services.worktrees
        self._sessions = sessions
        self._trust_answers = TrustAnswers(services.trust, services.store, sessions)

    async def handle(self, runner: SessionRunner, command: c.Command) -> None:
        """Handles a command, and returns once it is committed. Raises RequestError."""
        before = runner.journal.state
        if isinstance(command, c.AnswerCommand) and trust_gate.asked(before):
            await self._trust_answers.handle(runner, command)
        elif isinstance(command, c.Send | c.Shell | c.Rewind | c.Revert):
            async with self._worktrees.using(before.workspace):
                await runner.handle(command)
        else:
            await runner.handle(command)
        is_allowed_more = runner.journal.state.overspending_allowed != before.overspending_allowed
        if is_allowed_more and (before.parent or before.children):  # Others in its tree may ask the same.
            await runner.root_state()
            await self.review_spending_questions()

    async def review_spending_questions(self) -> None:
        """Withdraws each question about spending that a changed cap or price has settled."""
        for id in await self._store.unfinished():
            with suppress(NotFoundError, UnreadableLogError):
                async with self._sessions.hold(id) as runner:
                    await runner.agent.models.withdraw_outdated_question()
