"""Answers what a session was given and from where, and what was found but is not used."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from broker.agent import folder_instructions
from broker.agent.history import Conversation, History
from broker.agent.prompt import server_section_name
from broker.mcp.project_policy import SWITCHED_OFF
from broker.permissions.paths import PathPolicy
from broker.protocol import events as e
from broker.protocol.setup import SetupItem
from broker.services import Services
from broker.setup import leftovers, skills
from broker.setup.instructions import FILE_CHARACTERS, InstructionFile, InstructionReader
from broker.state.session import State
from tools.common.text import one_line, valid
from tools.extensions.report import ExtensionReport

CUT = "The model gets only its start, and is told where it goes on."
NO_ROOM = "The context window has no room for it."


class SessionSetup(BaseModel, frozen=True, defer_build=True):
    items: list[SetupItem]


@dataclass(frozen=True)
class SetupQueries:
    services: Services
    load_state: Callable[[str], Awaitable[State]]

    async def of(self, id: str) -> SessionSetup:
        """Compares the disk with what the session's log says that the model has. Raises NotFoundError."""
        state = await self.load_state(id)
        conversation = await History(self.services.store).conversation(state)
        await self.services.tools.scan()
        reports = self.services.tools.reports()
        items = await self.services.setup.items(state)
        items += self._servers(state, reports, conversation.prefix)
        on_disk = await asyncio.to_thread(self._on_disk, state, conversation, list(self.services.tools), items)
        return SessionSetup(items=list(dict.fromkeys([*on_disk, *items])))

    def _on_disk(
        self, state: State, conversation: Conversation, tools: list[str], others: Sequence[SetupItem]
    ) -> list[SetupItem]:
        services, paths = self.services, PathPolicy(state, self.services.confinement)
        reader = folder_instructions.read_for(services.instructions, paths, folder_instructions.worked_on(conversation))
        prefix = conversation.prefix if state.prefix_at else None
        index = services.skills.index(paths.workspace)
        items = [
            *_instructions(reader, conversation),
            *skills.items(services.skills, index, tools, prefix, paths, services.trust),
        ]
        loaded = {item.source for item in (*items, *others)}
        unused = leftovers.items(reader.personal.user_home, reader.project, paths.readable, loaded)
        return [*items, *services.confinement.prohibitions(state).items(), *unused]

    def _servers(self, state: State, reports: Sequence[ExtensionReport], prefix: e.PrefixSet) -> Iterator[SetupItem]:
        cut = {section.name for section in prefix.sections if section.is_shortened}
        for each in (each for each in reports if each.kind == "mcp"):
            given = "only a part of its instructions" if server_section_name(each.name) in cut else "its instructions"
            has_instructions = any(tool.server_instructions for tool in each.tools)
            notes = [one_line(each.error or "", 300), *each.notes, f"The model gets {given}." * has_instructions]
            is_used = bool(each.tools) or each.status in ("starting", "ready")
            note = " ".join(filter(None, notes)) or ("" if is_used else "It is disabled.")
            if self.services.mcp.is_off(state, each.name):
                is_used, note = False, SWITCHED_OFF
            source = str(self.services.tools.mcp_json.path)
            yield SetupItem(kind="mcp", name=each.name, source=source, is_used=is_used, note=note)


def _instructions(reader: InstructionReader, conversation: Conversation) -> Iterator[SetupItem]:
    prefix = conversation.prefix
    sections = [section for section in prefix.sections if section.name in prefix.instruction_files]
    given = {section.name: CUT if section.size else NO_ROOM for section in sections if section.is_shortened}
    given = dict.fromkeys(prefix.instruction_files, "") | given
    for entry in conversation.entries:
        if isinstance(entry.event, e.InstructionsAdded):
            given |= {file.path: CUT if file.is_shortened else "" for file in entry.event.files}
    for file in reader.files:
        note = given.pop(valid(str(file.path)), None)
        if note is None:
            is_long = len(file.text) > FILE_CHARACTERS
            note = f"The model gets it with the next message. {CUT if is_long else ''}".strip()
        yield file.item(f"For {file.scope}. {note}".strip() if file.scope else note, is_used=note != NO_ROOM)
    for file, *_ in reader.waiting_rules:
        yield file.item(f"The model gets it once the agent works on {one_line(file.scope, 300)}.")
    for path in given:
        yield InstructionFile(Path(path), "").item("The model was given it earlier. It is not read any more.")
    yield from reader.unused
