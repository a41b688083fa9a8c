"""Chooses each stored event's row. A row is planned on the event loop, which reads the log, and drawn in a thread."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import PurePath

from markupsafe import Markup

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from web import formatting
from web.conversation import children, element_ids, memory_calls, messages, origins, planning, terminal
from web.conversation.calls import INLINE_CHARACTERS
from web.conversation.lookups import LogLookup
from web.conversation.presenter import ShownCall, line
from web.links import SessionLinks
from web.templating import macro

log = logging.getLogger(__name__)

TEMPLATE = "conversation/events.html"
UNDO = "changes/events.html"
REASON_LENGTH = 4000
OWN_OUTPUT_CHARACTERS = 20_000

RowRenderer = Callable[[], Markup]


@dataclass(frozen=True)
class Rows:
    history: LogLookup
    links: SessionLinks
    match: int | None = None
    """The seq of the event that a search has led to."""

    async def plan(self, entry: e.LogEntry, calls: Mapping[str, ShownCall]) -> RowRenderer | None:
        """Returns a function that draws an event's row, or None if it has none. A row that fails says so."""
        if not entry.event.traits.shown:
            return None
        try:
            renderer = await self._plan(entry, calls)
        except StoreUnavailableError:
            raise
        except Exception:
            return _error_row(entry)
        return renderer and partial(_draw_safely, renderer, entry)

    async def _plan(self, entry: e.LogEntry, calls: Mapping[str, ShownCall]) -> RowRenderer | None:
        is_match = entry.seq == self.match
        match event := entry.event:
            case e.SessionCreated():
                return await self.resources(entry)
            case e.UserMessage():
                return partial(messages.prompt, self.links, entry.seq, event, is_match=is_match)
            case e.AssistantMessage():
                return partial(messages.answer, self.links, entry.seq, event, calls, self.match)
            case e.Configured():
                model = event.model and await self.history.model_name(event.model)
                return _macro("configured", model, event)
            case e.PlanReviewed():
                return partial(planning.review, self.links, event, is_match=is_match)
            case e.Forked():
                return partial(origins.forked, self.links, event, await self.history.queries.find(event.session))
            case e.Imported():
                return partial(origins.imported, event)
            case e.Notice(label=str()):
                return partial(origins.aside, self.links, entry.seq, event, is_match=is_match)
            case e.Notice(job=None):
                return _macro("repeating")
            case e.TurnEnded(reason="aborted"):
                return _macro("stopped", await self.history.can_retry(entry))
            case e.TurnEnded(reason="error"):
                return _macro(
                    "failed", entry.seq, (event.message or "")[:REASON_LENGTH], await self.history.can_retry(entry)
                )
            case e.ChildStarted():
                return partial(children.card, self.links, event, self.history.state)
            case e.ChildReported():
                return partial(children.report, self.links, event, is_match=is_match)
            case e.Compacted():
                return partial(self._compacted, entry.seq, event)
            case e.Rewound():
                source = element_ids.path(
                    self.links, "messages", after=event.to - 1, before=entry.seq, branch=entry.seq
                )
                return partial(macro(UNDO, "rewound"), entry.seq, event, f"{source}&forward=true")
            case e.Reverted():
                undone = await self.history.event(event.to) if event.undoes and event.to else None
                brings_back = isinstance(undone, e.Reverted) and undone.removes
                return partial(macro(UNDO, "reverted"), entry.seq, event, brings_back)
            case e.Restored() if event.path is None or event.skipped or event.error:
                return partial(macro(UNDO, "restored"), event)
            case e.MemoryChanged():
                is_undone = await self.history.is_memory_change_undone(entry.seq)
                return partial(macro(memory_calls.TEMPLATE, "changed"), self.links.base, entry.seq, event, is_undone)
            case e.JobStarted(by="person"):
                return partial(self.job, event, entry.at, await self.history.job_end(event.job, entry.seq))
            case e.JobEnded() if (start := await self.history.job_start(event.job, entry.seq)).by == "agent":
                return partial(self.job, start, None, entry)
            case e.Notice() | e.TurnEnded() | e.Restored() | e.JobStarted() | e.JobEnded():
                return None  # These have a row only in the cases above.
        return _macro(event.type, entry.seq, event)

    async def resources(self, current: e.LogEntry) -> RowRenderer:
        """Plans the session's first row, which shows its latest `prefix_set`."""
        history = self.history

        async def event(seq: int) -> e.StoredEvent:
            return current.event if seq == current.seq else await history.event(seq)

        created = await event(1)
        prefix = await event(history.state.prefix_at) if history.state.prefix_at else None
        model = await history.model_name(created.model if isinstance(created, e.SessionCreated) else None)
        files, tools = (prefix.instruction_files, prefix.tools) if isinstance(prefix, e.PrefixSet) else ((), ())
        skills = prefix.skills if isinstance(prefix, e.PrefixSet) else ()
        known = prefix if isinstance(prefix, e.PrefixSet) else None
        facts = [
            model,
            *dict.fromkeys(PurePath(file).name for file in files),
            tools and formatting.count(len(tools), "tool"),
            known and known.left_out and f"{len(known.left_out):,} left out",
            skills and formatting.count(len(skills), "skill"),
        ]
        name = PurePath(history.state.project_folder).name or history.state.project_folder
        linked = list(filter(None, map(self.links.file, files)))
        return _macro("resources", self.links, name, facts, model, linked, tools, skills, known)

    def job(self, start: e.JobStarted, since: datetime | None, end: e.LogEntry | None) -> Markup:
        """Renders the person's own command where it started, or the agent's job where it ended."""
        ended = end.event if end and isinstance(end.event, e.JobEnded) else None
        is_own, is_match = start.by == "person", end is not None and end.seq == self.match
        is_small = not ended or len(ended.output) <= (OWN_OUTPUT_CHARACTERS if is_own else INLINE_CHARACTERS)
        return macro(TEMPLATE, "job")(
            key=element_ids.key(start.job),
            start=start,
            command=line(start.command),
            since=since,
            end=ended,
            body=job_body(self.links, start, ended) if ended and (is_small or is_match) else None,
            source=element_ids.path(self.links, f"parts/{end.seq}/0") if end and not is_small else None,
            is_match=is_match,
        )

    def _compacted(self, seq: int, event: e.Compacted) -> Markup:
        is_match = seq == self.match
        return macro(TEMPLATE, "compacted")(
            f"{formatting.tokens(event.tokens_before)} → {formatting.tokens(event.tokens_after)} tokens",
            event.gap,
            messages.prose(self.links, event.summary) if is_match else None,
            element_ids.path(self.links, f"parts/{seq}/0"),
            is_match,
        )


def job_body(links: SessionLinks, start: e.JobStarted, end: e.JobEnded) -> Markup:
    whole_command = start.command[:OWN_OUTPUT_CHARACTERS] if line(start.command) != start.command.strip() else ""
    return macro(TEMPLATE, "job_body")(whole_command, terminal.render(end.output.rstrip()), links.whole_output(end))


def _macro(name: str, *arguments: object) -> RowRenderer:
    return lambda: macro(TEMPLATE, name)(*arguments)


def _draw_safely(renderer: RowRenderer, entry: e.LogEntry) -> Markup:
    try:
        return renderer()
    except Exception:
        return _error_row(entry)()


def _error_row(entry: e.LogEntry) -> RowRenderer:
    log.exception("Event %d, a %s, could not be shown", entry.seq, entry.event.type)
    return _macro("render_error", entry.seq)
