"""Handles a person's commands: looks up what the pure `decide` cannot, then commits the events that it returns."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace

from broker.agent import approvals, secret_use
from broker.agent.undo import Undo
from broker.errors import RequestError
from broker.log.journal import Journal
from broker.memory.session import SessionMemory
from broker.models.catalogue.catalogue import Catalogue
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.permissions.rules import Permissions
from broker.protocol import commands as c
from broker.sessions.creation import NEEDS_SCRATCH_WORKSPACE
from broker.sessions.decisions import decide, receive
from broker.setup.linked_commands import LinkedCommands
from broker.skills.service import SkillService
from broker.state.folder import SessionFolder, job_id_for
from broker.state.session import QueuedMessage
from broker.store import Store
from tools.base.tool import Tool
from tools.skills.active import ActiveSkill


@dataclass
class CommandHandler:
    journal: Journal
    folder: SessionFolder
    store: Store
    catalogue: Catalogue
    confinement: Confinement
    permissions: Permissions
    tools: Mapping[str, Tool]
    skills: SkillService
    linked_commands: LinkedCommands
    undo: Undo
    memory: SessionMemory

    async def handle(self, command: c.Command) -> None:
        """Commits a command, such as a prompt, to the log. Raises RequestError."""
        attachments = tuple([await self.folder.artifact(name) for name in getattr(command, "attachments", ())])
        if isinstance(command, c.Configure) and not await self._is_repeat(command):
            await self.confinement.require(replace(self.journal.state, sandbox=command.sandbox or "off"))
        command = await self._with_known_model(command)
        skill = await self._invoked_skill(command)
        if isinstance(command, c.Rewind | c.Revert):
            await self.undo.carry_out(command, skill)
            return
        if isinstance(command, c.UndoMemory):
            await self.memory.undo(command)
            return
        if isinstance(command, c.Shell) and not await self._is_repeat(command):
            secret_use.check_own_command(self.confinement.named_secrets, command.command)
            await self.folder.process(job_id_for(command.id)).prepare()
        covered_questions = await self._store_rule(command)
        default_mode = self.permissions.defaults.mode
        if isinstance(command, c.AnswerCommand):
            await secret_use.store_consent(self.confinement.named_secrets, self.journal.state, command)
        await self.journal.commit(
            lambda state: decide(state, command, attachments, skill, covered_questions, default_mode),
            command=command.id,
        )
        if isinstance(command, c.StopJob):
            await self.folder.process(command.job).stop()

    async def deliver(self, message: QueuedMessage, *, invocation: str) -> None:
        """Commits a message that no client sent, once for its id. `invocation` may run a skill. Raises RequestError."""
        if skill := await self._invoked_skill(c.Send(id=message.id, type="prompt", text=invocation)):
            body = skill.body + message.text.removeprefix(invocation)
            message = replace(message, skill=skill.model_copy(update={"body": body}))
        await self.journal.commit(lambda state: receive(state, message), command=message.id)

    async def _is_repeat(self, command: c.Command) -> bool:
        """Says whether the command was committed before. It is then acknowledged again, without any check."""
        return await self.store.knows_command(self.journal.state.id, command.id)

    async def _with_known_model(self, command: c.Command) -> c.Command:
        model = command.model if isinstance(command, c.Configure | c.Rewind) else None
        if not model or await self._is_repeat(command):
            return command
        chosen = await self.catalogue.find(model)
        if chosen.scratch_only and not await self.folder.is_scratch(self.journal.state.workspace):
            raise RequestError("unknown_model", NEEDS_SCRATCH_WORKSPACE)
        return command.model_copy(update={"model": chosen.ref})

    async def _invoked_skill(self, command: c.Command) -> ActiveSkill | None:
        state = self.journal.state
        text = command.text if isinstance(command, c.Send | c.EditMessage | c.Rewind) else None
        if not (text and text.lstrip().startswith("/")) or await self._is_repeat(command):
            return None
        skill = await self.skills.invoked(state.workspace, text, PathPolicy(state, self.confinement).readable)
        if not (skill and skill.file and skill.source == "workspace"):
            return skill
        if reason := await asyncio.to_thread(self.linked_commands.why_unused, state, skill.file):
            raise RequestError("invalid", f"/{skill.name} cannot be used. {reason}")
        return skill

    async def _store_rule(self, command: c.Command) -> list[str]:
        """Stores an answer's rule before the answer is committed, so that it applies to the very next call."""
        state = self.journal.state
        if not (isinstance(command, c.AnswerCommand) and command.remember) or await self._is_repeat(command):
            return []
        decide(state, command)  # An answer that comes too late stores nothing.
        return await approvals.remember(self.permissions, self.tools, state, command)
