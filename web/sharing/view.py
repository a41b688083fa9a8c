"""Draws what a guest sees, with the page's own rows. Nothing in them leads to the server, except their pictures."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from markupsafe import Markup

from broker.protocol import events as e
from broker.sharing.guests import GuestPage, GuestQueries, pictures_of
from broker.state.session import State
from web.conversation import children, messages, planning, rows
from web.conversation.lookups import calls_in
from web.conversation.presenter import ShownCall
from web.export import static_rows
from web.links import SessionLinks
from web.templating import macro

TEMPLATE = "sharing/parts.html"


class GuestLinks(SessionLinks):
    def whole_output(self, event: e.StoredEvent | None) -> None:
        return None


@dataclass(frozen=True)
class GuestView:
    guests: GuestQueries
    state: State
    address: str
    """The link's own path, under which its pictures and its earlier messages are."""

    async def head(self, *, is_away: bool = False) -> Markup:
        title = await self.guests.text(self.state, self.state.session.title)
        return macro(TEMPLATE, "head")(title, "away" if is_away else self.state.session.status)

    async def thread(self, page: GuestPage, *, with_older: bool = True) -> Markup:
        older = page.older and with_older and f"{self.address}/earlier?before={page.older}"
        return await asyncio.to_thread(lambda: macro(TEMPLATE, "thread")(older, self._rows(page)))

    async def draft(self, text: str) -> Markup:
        """Renders the answer that is being written. Its last word waits, since half a key does not look like one."""
        text = text[: messages.PROSE_CHARACTERS]
        whole = await self.guests.text(self.state, text[: max(text.rfind(" "), text.rfind("\n"), 0)])
        return await asyncio.to_thread(lambda: self._static([messages.prose(self._links, whole)] if whole else [], {}))

    @property
    def _links(self) -> SessionLinks:
        return GuestLinks("", "", self.state.workspace)

    def _rows(self, page: GuestPage) -> dict[int, Markup]:
        """Returns each entry's row by its seq."""
        calls = calls_in(page.entries)
        pictures = {
            self._links.picture(picture): f"{self.address}/pictures/{entry.seq}/{index}"
            for entry in page.entries
            for index, picture in enumerate(pictures_of(entry.event))
        }
        drawn = {entry.seq: self._row(entry, calls, page.jobs) for entry in page.entries}
        return {seq: self._static([row], pictures) for seq, row in drawn.items() if row}

    def _row(self, entry: e.LogEntry, calls: Mapping[str, ShownCall], jobs: Mapping[str, e.JobStarted]) -> Markup:
        # A row that a search leads to is drawn whole, with nothing left to fetch.
        match event := entry.event:
            case e.UserMessage():
                return messages.prompt(self._links, entry.seq, event, is_match=True)
            case e.AssistantMessage():
                return messages.answer(self._links, entry.seq, event, calls, entry.seq)
            case e.PlanReviewed():
                return planning.review(self._links, event, is_match=True)
            case e.ChildReported():
                return children.report(self._links, event, is_match=True)
            case e.JobEnded() if start := jobs.get(event.job):
                return macro(TEMPLATE, "job")(start, event, rows.job_body(self._links, start, event))
            case e.TurnEnded() if event.reason != "done":
                return macro(TEMPLATE, "ending")(event.reason)
        return Markup()

    def _static(self, drawn: Iterable[Markup], pictures: Mapping[str, str]) -> Markup:
        pieces = static_rows.pieces(drawn)
        for index in range(1, len(pieces), 2):
            given = static_rows.attributes(pieces[index])
            pieces[index] = macro(TEMPLATE, "picture")(Markup(given.get("alt", "")), pictures.get(given["src"]))
        return Markup("".join(pieces))
