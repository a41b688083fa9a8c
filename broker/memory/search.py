"""Answers the agent's search: with the notes in memory that match, and with passages of past sessions."""

import asyncio
from contextlib import suppress

from broker.errors import RequestError
from broker.memory.files import MemoryFiles
from broker.protocol import events as e
from broker.state.session import State
from broker.store import Store
from broker.store.search.excerpts import Excerpt, words_of
from broker.store.search.normalize import fold_text
from tools.base.result import Result
from tools.common.text import clip, one_line
from tools.common.untrusted import fence

SOURCE = "sessions"
MAX_NOTES = 8
NOTE_CHARACTERS = 500
SPEAKERS = {"user_message": "the person", "assistant_message": "the agent", "compacted": "a summary"}


async def search(store: Store, files: MemoryFiles, state: State, query: str) -> Result:
    words = words_of(query)
    project = None if state.sandbox == "off" else state.project_folder
    found = await store.excerpts(words, asking=state, project=project, is_wanted=_is_no_search, mask=files.mask)
    parts = []
    if notes := await _notes(files, state, words):
        parts.append("In memory:\n" + "\n".join(notes))
    if found:
        parts.append(fence(SOURCE, "\n\n".join(_describe(each, state, store.machine) for each in found)))
    if not parts:
        parts.append("Nothing matches. Try fewer or other words.")
    if project:
        parts.append("In a sandbox, only this project's sessions are searched.")
    passages = [{"session": it.session.id, "seq": it.seq, "title": it.session.title, "text": it.text} for it in found]
    return Result("\n\n".join(parts), details={"passages": passages})


async def _notes(files: MemoryFiles, state: State, words: list[str]) -> list[str]:
    """Returns the lines of both memories that hold the most words, if that is at least half of them."""
    lines: list[str] = []
    for project in (None, state.project_folder):
        with suppress(RequestError):
            lines += (await files.read(project)).splitlines()
    return await asyncio.to_thread(_best, lines, words)


def _best(lines: list[str], words: list[str]) -> list[str]:
    counts = {line: sum(word in folded for word in words) for line in lines if (folded := fold_text(line))}
    best = sorted((line for line in counts if 2 * counts[line] >= len(words) > 0), key=lambda line: -counts[line])
    return [clip(line, NOTE_CHARACTERS) for line in best[:MAX_NOTES]]


def _is_no_search(event: e.StoredEvent) -> bool:
    """Leaves out earlier searches. They only repeat passages, maybe of projects that a sandbox must not see."""
    if isinstance(event, e.AssistantMessage):
        return bool(event.text) or not all(call.name == "memory" for call in event.calls)
    return not (isinstance(event, e.ToolResult) and "passages" in event.details)


def _describe(excerpt: Excerpt, state: State, machine: str) -> str:
    session = excerpt.session
    title = one_line(session.title, 80).translate(str.maketrans("[]", "()"))
    link = f"[{'Earlier in this session' if session.id == state.id else title}](/s/{session.id}?at={excerpt.seq})"
    place = session.project_folder if session.machine == machine else f"{session.machine}:{session.project_folder}"
    where = "" if place == state.project_folder else f", in {place}"
    speaker = SPEAKERS.get(excerpt.type, "output")
    if excerpt.type == "user_message" and session.trigger:
        speaker = f"a message in a {session.trigger.kind}'s run"
    return f"{link}, {excerpt.at.astimezone():%Y-%m-%d}{where}, {speaker}:\n{excerpt.text}"
