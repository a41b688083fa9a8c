"""Defines what an import needs of a file in any format, and sanitizes the events that come from one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Protocol

from broker.agent.inbox import REPEATING
from broker.protocol import events as e
from broker.sessions.transfer.files import is_portable
from tools.base.result import Artifact
from tools.common.text import clip, one_line
from tools.common.untrusted import fence
from tools.planning import MAX_TODO_CHARACTERS, Todo
from tools.skills.active import ActiveSkill

FENCED = re.compile(r"(?:[^\n]*\n)?<untrusted_import>\n(.*)\n</untrusted_import>", re.DOTALL)


@dataclass(frozen=True)
class SourceEvent:
    line: int
    position: int
    """The number by which the file's other events refer to it."""
    at: datetime
    event: e.StoredEvent


class ImportSource(Protocol):
    name: Literal["pi", "moorage"]
    created: e.SessionCreated
    """The first event as the file has it, before it is adapted to this server."""
    created_at: datetime
    is_scratch: bool

    def events(self) -> Iterator[SourceEvent]:
        """Yields the file's events, and saves the files that they name into the new session's folder."""


def parse_time(written: object, otherwise: datetime | None = None) -> datetime:
    try:
        return datetime.fromisoformat(str(written))
    except ValueError:
        return otherwise or datetime.now(UTC)


def imported_note(label: str, text: str) -> e.Notice:
    """Wraps text that is neither the person's nor the model's. The person sees it, and the model gets it as data."""
    label = one_line(re.sub("[<>]", "", label), 80)
    return e.Notice(text=f"{label}:\n{fence('import', text)}", label=label)


def text_of_note(note: e.Notice) -> str:
    fenced = FENCED.fullmatch(note.text)
    return fenced[1] if fenced else note.text


def skills_of(event: e.StoredEvent) -> tuple[ActiveSkill, ...]:
    if isinstance(event, e.Compacted):
        return event.skills
    return (event.skill,) if isinstance(event, e.UserMessage) and event.skill else ()


def sanitize(
    event: e.StoredEvent, installed: Sequence[ActiveSkill], missing: Sequence[ActiveSkill]
) -> e.StoredEvent | None:
    """Keeps a file's event from speaking in Moorage's name, bringing a skill, or naming a file outside the session."""
    match event:
        case e.UserMessage():
            text, skill = _joined(event.text, missing), next(iter(installed), None)
            return event.model_copy(update={"text": text, "skill": skill, "attachments": _inside(event.attachments)})
        case e.ToolResult():
            return event.model_copy(update={"pictures": _inside(event.pictures)})
        case e.Notice(job=None) if event.text != REPEATING:
            return imported_note(event.label or "Note", text_of_note(event))
        case e.TodosSet():
            return e.TodosSet(items=_clipped(event.items))
        case e.Rewound():
            agenda = event.agenda.model_copy(update={"todos": _clipped(event.agenda.todos)})
            return event.model_copy(update={"agenda": agenda})
        case e.Compacted():
            return event.model_copy(update={"summary": _joined(event.summary, missing), "skills": tuple(installed)})
        case e.SkillLoaded() | e.SkillPrepared() | e.InstructionsAdded():
            return None
    return event


def _joined(text: str, skills: Sequence[ActiveSkill]) -> str:
    return "\n\n".join([text, *(skill.instructions for skill in skills)])


def _clipped(todos: Sequence[Todo]) -> tuple[Todo, ...]:
    """Shortens a checklist's items, since they go into the list of sessions."""
    return tuple(Todo(text=clip(todo.text, MAX_TODO_CHARACTERS), status=todo.status) for todo in todos)


def _inside(files: tuple[Artifact, ...]) -> tuple[Artifact, ...]:
    return tuple(file for file in files if is_portable(f"artifacts/{file.name}"))
