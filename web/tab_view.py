"""Renders the HTML that one tab gets with each item of its socket."""

import logging
from functools import partial

from markupsafe import Markup

from broker.errors import StoreUnavailableError
from broker.log.feed import FeedItem
from broker.log.in_flight import OUTPUT_TAIL
from broker.models.catalogue.catalogue import Catalogue
from broker.protocol import events as e
from broker.sessions.queries import SessionQueries
from broker.state.session import State
from web.conversation import calls, children, element_ids, memory_calls, pagination, render_cache, status, terminal
from web.conversation.draft import Draft
from web.conversation.lookups import LogLookup, calls_of, with_progress
from web.conversation.presenter import ShownCall
from web.conversation.rows import Rows
from web.conversation.swaps import DRAFT, swap
from web.links import SessionLinks
from web.models import controls
from web.pages import layout
from web.site import Site
from web.templating import macro

log = logging.getLogger(__name__)

FEW_ROWS = 20


class TabView:
    def __init__(self, queries: SessionQueries, catalogue: Catalogue, site: Site, page_size: int = 60) -> None:
        self._queries = queries
        self._catalogue = catalogue
        self._site = site
        self._page_size = page_size
        self._state: State | None = None
        self._is_synced = False
        self._draft: Draft | None = None
        self._calls: dict[str, ShownCall] = {}
        self._outputs: dict[str, str] = {}
        self._activity: e.Activity | None = None
        self._sent: dict[str, object] = {}

    async def content(self, item: FeedItem, state: State | None) -> str | None:
        """Returns an item's HTML, if any. Raises only StoreUnavailableError, after which the tab asks for it again."""
        try:
            html = await self._content(item, state)
        except StoreUnavailableError:
            raise
        except Exception:
            log.exception("A %s could not be shown", (item.event if isinstance(item, e.LogEntry) else item).type)
            return None
        return html or None

    async def _content(self, item: FeedItem, state: State | None) -> str:
        before, self._state = self._state, state
        match item:
            case e.Delta() if state:
                self._draft = self._draft or Draft(self._links(state))
                return await self._draft.write(item)
            case e.ToolOutput():
                return await self._output(item)
            case e.SessionsChanged():
                rows = partial(layout.changed_rows, self._site, item.sessions)
                return await render_cache.render_once(
                    (self._site, item.frame), rows, is_small=len(item.sessions) <= FEW_ROWS
                )
        html = await self._conversation(item, state) if state else Markup()
        if state and state.children:
            html += children.changed_card(self._links(state), item, before, state)
        return f"{html}{layout.content(item, before, state)}"

    def _links(self, state: State) -> SessionLinks:
        return SessionLinks(self._site.base, state.id, state.workspace)

    async def _conversation(self, item: FeedItem, state: State) -> Markup:
        links, history = self._links(state), LogLookup(self._queries, self._catalogue, state)
        html = Markup()
        match item:
            case e.LogEntry(event=e.Rewound()):
                thread = await pagination.after_rewind(history, self._site, item.seq, limit=self._page_size)
                html = swap("#thread", "innerHTML", thread)
            case e.LogEntry():
                html = await self._entry(item, Rows(history, links))
            case e.Synced():
                self._is_synced = True
                html = Markup() if state.turn else swap(DRAFT, "innerHTML")
            case e.Activity():
                self._activity = item
            case e.Away():
                pass
            case _:
                return html
        # While catching up, the state is ahead of the events.
        return html + await self._status(links, state) if self._is_synced else html

    async def _output(self, output: e.ToolOutput) -> Markup:
        tail = self._outputs[output.call] = (self._outputs.get(output.call, "") + output.text)[-OUTPUT_TAIL:]
        html = await render_cache.render_once(tail, partial(terminal.last_lines, tail))
        return swap(f".output-{element_ids.key(output.call)}", "innerHTML", html)

    async def _entry(self, entry: e.LogEntry, rows: Rows) -> Markup:
        event = entry.event
        if isinstance(event, e.AssistantMessage):
            self._draft, self._calls = None, calls_of(entry.seq, event)
        renderer = await rows.plan(entry, dict(self._calls))
        row = (
            await render_cache.render_once((rows.links, entry.seq, rows.history.state.seq), renderer)
            if renderer
            else Markup()
        )
        if isinstance(event, e.AssistantMessage):
            return swap(DRAFT, "outerMorph", row) + swap("#thread", "beforeend", macro(pagination.TEMPLATE, "draft")())
        return await self._update_earlier_rows(entry, rows) + (swap(DRAFT, "beforebegin", row) if row else Markup())

    async def _update_earlier_rows(self, entry: e.LogEntry, rows: Rows) -> Markup:
        """Returns the changes that an event makes to the rows before it."""
        match event := entry.event:
            case e.ToolStarted() | e.ToolResult():
                return await self._update_call(entry, event, rows)
            case e.JobEnded():
                self._outputs.pop(event.job, None)
                start = await rows.history.job_start(event.job, entry.seq)
                if start.by == "person":
                    row = await render_cache.render_once((rows.links, entry.seq), partial(rows.job, start, None, entry))
                    return swap(f"#job-{element_ids.key(event.job)}", "outerMorph", row)
            case e.PrefixSet():
                row = await render_cache.render_once(
                    (rows.links, entry.seq, rows.history.state.prefix_at), await rows.resources(entry)
                )
                return swap("#resources", "outerMorph", row)
            case e.MemoryUndone():
                change = await rows.history.event(event.change)
                row = macro(memory_calls.TEMPLATE, "changed")(rows.links.base, event.change, change, is_undone=True)
                return swap(f"#memory-{event.change}", "outerMorph", row)
            case e.TurnStarted():
                return swap("#thread .retry", "delete")
            case e.UserMessage() | e.JobStarted():
                return swap("#nothing-yet", "delete")
            case e.Recovered() if self._draft is None:
                return swap(DRAFT, "innerHTML")  # The last server died before it had saved this much.
        return Markup()

    async def _update_call(self, entry: e.LogEntry, event: e.ToolStarted | e.ToolResult, rows: Rows) -> Markup:
        if event.call not in self._calls:
            self._calls = calls_of(event.asked_in, await rows.history.event(event.asked_in))
        self._outputs.pop(event.call, None)
        call = with_progress(self._calls[event.call], entry)
        row = await render_cache.render_once((rows.links, entry.seq), partial(calls.row, rows.links, call))
        return swap(f"#call-{element_ids.key(event.call)}", "outerMorph", row)

    async def _status(self, links: SessionLinks, state: State) -> Markup:
        """Returns the parts that follow the session's state, as far as they have changed since they were sent."""
        html = Markup()
        questions = state.turn.questions if state.turn else ()
        if self._has_changed("questions", (questions, state.taken_screens, questions and state.mode)):
            cards = (
                await render_cache.render_once((links, state.seq, questions), partial(status.questions, links, state))
                if questions
                else ""
            )
            html += swap("#questions", "innerMorph", cards)
        if self._has_changed("activity", activity := status.activity(state, self._activity)):
            html += swap("#activity", "innerMorph", activity)
        docked = (state.queue, state.running_jobs, state.active_skills, state.taken_screens, state.agenda.todos)
        if self._has_changed("dock", (docked, state.away)):
            html += swap("#dock", "outerMorph", status.dock(self._site, state))
        if self._has_changed("mode", (state.mode, state.sandbox)):
            html += macro("modes/controls.html", "changed")(state)
        if self._has_changed("controls", controls.dependencies(state)):
            html += (await controls.for_session(self._catalogue, state)).changes(self._site)
        return html

    def _has_changed(self, part: str, value: object) -> bool:
        has_changed = self._sent.get(part) != value
        self._sent[part] = value
        return has_changed
