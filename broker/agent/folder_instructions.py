"""Gives the model a folder's own instructions once it works there.

They join the conversation, so the prefix stays as it is. What is due follows from the conversation alone, which brings
them back after a summary or a rewind has removed them.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from broker.agent import context_window, prefix_budget
from broker.agent.history import Conversation, entries_after
from broker.agent.trust_gate import TrustGate
from broker.log.journal import Journal
from broker.models.meter import BYTES_PER_TOKEN
from broker.models.model import Model
from broker.permissions.confinement import Confinement
from broker.permissions.paths import PathPolicy
from broker.protocol import events as e
from broker.protocol.blocks import ToolCall
from broker.setup.instructions import InstructionFile, InstructionReader, Instructions
from tools.common.text import valid

MAX_PATHS = 500
MIN_FILE_BYTES = 400
SCANNED_CHARACTERS = 2000
PATH_WORD = re.compile(r"(?<![\w@./+-])(?:(?<=cd )|(?=[\w@.+-]*+/))[\w@./+-]+")
"""A word of a command that has a slash in it, or follows `cd`."""


@dataclass
class FolderInstructions:
    journal: Journal
    instructions: Instructions
    confinement: Confinement
    trust: TrustGate
    _settled: tuple[object, int] = (None, 0)
    """A turn, summary and prefix, and the seq up to which nothing is due for them."""

    async def add_due(self, conversation: Conversation, model: Model, tokens: int) -> bool:
        """Adds the files that the model lacks, or asks for trust in their imports. Returns whether it did either."""
        state = self.journal.state
        moment = (state.running_turn.started_at, conversation.changed_at, state.restrictions)
        names = worked_on(conversation, after=self._settled[1] if self._settled[0] == moment else 0)
        if not names:
            self._settled = (moment, state.seq)
            return False
        reader = await asyncio.to_thread(read_for, self.instructions, PathPolicy(state, self.confinement), names)
        if not await self.trust.ask(reader.outside):
            return True
        due = self._due(reader.files, conversation)
        room = context_window.room(model)
        # They never fill the window themselves, or a summary and they would take turns for ever.
        free = min((room - context_window.prefix_tokens(conversation.prefix)) // 4, room - tokens - 100)
        fitting = due[: max(0, free * BYTES_PER_TOKEN // MIN_FILE_BYTES)]
        if len(fitting) == len(due):
            self._settled = (moment, state.seq)
        if fitting:
            shares = prefix_budget.shares([file.size for file in fitting], free * BYTES_PER_TOKEN)
            await self.journal.append(e.InstructionsAdded(files=tuple(map(_added, fitting, shares))))
        return bool(fitting)

    def _due(self, files: Sequence[InstructionFile], conversation: Conversation) -> list[InstructionFile]:
        """Returns the files that the model lacks. One that has changed waits for the next turn, as the prefix does."""
        if not (of_folders := [file for file in files if file.scope]):
            return []
        started_at = self.journal.state.running_turn.started_at
        given = {
            file.path: (file.digest, entry.at >= started_at)
            for entry in conversation.entries
            if isinstance(entry.event, e.InstructionsAdded)
            for file in entry.event.files
        }

        def is_due(file: InstructionFile) -> bool:
            digest, is_from_this_turn = given.get(path := valid(str(file.path)), (None, False))
            return not (is_from_this_turn or digest == _digest(file) or path in conversation.prefix.instruction_files)

        return list(filter(is_due, of_folders))


def worked_on(conversation: Conversation, after: int = 0) -> list[str]:
    """Returns what may be paths in the conversation's calls and in its summary, the latest last."""
    names = list(conversation.summary.files) if conversation.summary and not after else []
    for entry in entries_after(conversation.entries, after):
        if isinstance(entry.event, e.AssistantMessage):
            names += (name for call in entry.event.calls for name in _names_in(call))
    return list(dict.fromkeys(reversed(names)))[:MAX_PATHS][::-1]


def read_for(instructions: Instructions, paths: PathPolicy, names: Sequence[str]) -> InstructionReader:
    """Reads the instructions for those of the names that exist. It blocks."""
    places = (os.path.normpath(paths.workspace / name.removeprefix("@")) for name in names)
    return instructions.read(paths, [Path(place) for place in places if os.path.lexists(place)])


def _names_in(call: ToolCall) -> Iterator[str]:
    if isinstance(path := call.arguments.get("path"), str):
        yield path
    for script in (call.arguments.get("command"), call.arguments.get("code")):
        if isinstance(script, str):
            yield from PATH_WORD.findall(script[:SCANNED_CHARACTERS])


def _added(file: InstructionFile, size: int) -> e.AddedFile:
    text, is_shortened = file.fitted(size)
    return e.AddedFile(path=str(file.path), text=text, digest=_digest(file), is_shortened=is_shortened)


def _digest(file: InstructionFile) -> str:
    return hashlib.sha256(file.text.encode()).hexdigest()[:16]
