"""Gives a session the memory as it was at its start, so that no later change alters the prefix of its requests."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from broker.errors import RequestError
from broker.memory.files import MemoryFiles
from broker.models.catalogue.catalogue import Catalogue
from broker.protocol.setup import PromptText, SetupItem
from broker.state.folder import SessionFolder
from broker.state.session import State
from tools.common import durable
from tools.common.text import KB, head, tail
from tools.memory.notes import Scope

GIVEN_BYTES = 20 * KB
"""How much of each memory a session gets."""
BYTES_PER_WINDOW_TOKEN = 0.2
"""In a small window it gets less: about a twentieth of the window for each."""

NAMES: dict[Scope, str] = {"user": "Your memory", "project": "Project memory"}
HEADINGS: dict[Scope, str] = {
    "user": "Your memory of the person, from earlier sessions (scope user):",
    "project": "Your memory of this project, from earlier sessions (scope project):",
}


def project_of(state: State, scope: Scope) -> str | None:
    return state.project_folder if scope == "project" else None


def fit(text: str, size: int) -> tuple[str, int]:
    """Returns a memory's first and newest lines within about `size` bytes, and how many lines that leaves out."""
    if len(text.encode()) <= size:
        return text, 0
    start, end = head(text, size // 2), tail(text, size // 2)
    start, end = start[: start.rfind("\n") + 1], end.partition("\n")[2]
    left_out = text.count("\n") - start.count("\n") - end.count("\n")
    return f"{start}[{left_out:,} lines are left out here. The memory tool's search finds them.]\n{end}", left_out


@dataclass(frozen=True)
class Recall:
    home: Path
    files: MemoryFiles
    catalogue: Catalogue

    async def for_prompt(self, state: State) -> list[PromptText]:
        if state.lacks("memory"):
            return []
        texts = []
        for scope, heading in HEADINGS.items():
            if not state.prefix_at:
                await self._keep_copy(state, scope)
            if text := await self._copy(state, scope):
                texts.append(PromptText(NAMES[scope], f"{heading}\n\n{fit(text, await self._room(state))[0].strip()}"))
        return texts

    async def for_list(self, state: State) -> list[SetupItem]:
        if state.lacks("memory"):
            return [SetupItem(kind="memory", name="Memory", is_used=False, note="Its webhook does not allow it.")]
        items = []
        for scope, name in NAMES.items():
            source = str(self.files.path(project_of(state, scope)))
            try:
                current = await self.files.read(project_of(state, scope))
            except RequestError as error:
                items.append(SetupItem(kind="memory", name=name, source=source, is_used=False, note=error.message))
                continue
            given = await self._copy(state, scope) if state.prefix_at else current
            left_out = fit(given, await self._room(state))[1]
            notes = (
                left_out and f"{left_out:,} lines in its middle are left out for their length.",
                given != current and "It has changed since this session began. New sessions get the change.",
            )
            if given or current:
                note = " ".join(each for each in notes if each)
                items.append(SetupItem(kind="memory", name=name, source=source, is_used=bool(given), note=note))
        return items

    async def _room(self, state: State) -> int:
        model = await self.catalogue.usable(state.active_model)
        return min(GIVEN_BYTES, int(model.context_window * BYTES_PER_WINDOW_TOKEN)) if model else GIVEN_BYTES

    async def _keep_copy(self, state: State, scope: Scope) -> None:
        try:
            text = await self.files.read(project_of(state, scope))
        except RequestError as error:
            text = f"[{error.message} Tell the person.]\n"
        path = self._path_of_copy(state, scope)
        await asyncio.to_thread(lambda: durable.write(path, text.encode()) if text else path.unlink(missing_ok=True))

    async def _copy(self, state: State, scope: Scope) -> str:
        with suppress(FileNotFoundError):
            path = self._path_of_copy(state, scope)
            return await asyncio.to_thread(lambda: self.files.mask(path.read_text("utf-8", "replace")))
        return ""

    def _path_of_copy(self, state: State, scope: Scope) -> Path:
        return SessionFolder(self.home, state.id).memory / f"{scope}.md"
