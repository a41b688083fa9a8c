"""Handles the answer to a question for a secret, whose value must stay out of the log."""

from collections.abc import Sequence
from dataclasses import dataclass

from broker.agent import secret_use
from broker.errors import ConflictError
from broker.protocol import commands as c
from broker.secrets.named import NamedSecrets
from broker.sessions.registry import SessionRegistry
from broker.state.folder import new_id


@dataclass(frozen=True)
class SecretAnswers:
    secrets: NamedSecrets
    sessions: SessionRegistry

    async def give(self, id: str, question: str, value: str, hosts: Sequence[str] | None) -> None:
        """Stores the secret that an open question asks for, and answers the question without it."""
        async with self.sessions.hold(id) as runner:
            state = runner.journal.state
            asked = secret_use.open_question(state, question)
            if not (asked and asked.secret):
                raise ConflictError("not_open", "That question is not open. You can store the secret in Settings.")
            await self.secrets.put(asked.secret.name, value, hosts)
            await self.secrets.allow([asked.secret.name], state.project_folder)
            await runner.commands.handle(
                c.AnswerCommand(id=new_id(16), type="answer", question=question, value="allow")
            )
