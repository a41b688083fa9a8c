"""Tabs, and whose they are."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from tools.text import Text

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Page

    from tools.browser.link import Link

BLANK = "about:blank"


@dataclass(eq=False)
class Tab:
    """An open page. One that is opened again, as after a crash, is a new Tab with the same id."""

    id: str
    page: "Page"
    link: "Link"
    session: str | None
    """The session that it is pinned to. None for one of the person's own."""
    dialog: "Dialog | None" = None
    """The one that is waiting for an answer, from the agent or from the person."""

    async def answer(self, accept: bool, text: str | None = None) -> None:
        dialog, self.dialog = self.dialog, None
        if dialog:
            await (dialog.accept(text) if accept else dialog.dismiss())


class Place(BaseModel):
    """What is remembered of a session's tab, whether or not its page is open."""

    id: str
    url: Text = BLANK
    title: Text = ""
    group: Text | None = None
    private: bool = False
    used: float = Field(default_factory=time.time)
    target: str | None = None
    opener: str | None = None
    state: Literal["open", "asleep", "closed"] = "open"
    """Asleep: it went with its browser, and is opened again when needed. Closed: the agent has yet to learn of it."""
    left_at: str | None = None
    """Its origin when the agent last knew it. None for a tab that the agent has never used."""


class Strip(BaseModel):
    """One session's tabs, in order."""

    places: list[Place] = []
    active: str | None = None
    private: bool = False
    pinned: bool = False
    """Whether the session keeps its browser from closing."""

    def find(self, id: str | None) -> Place | None:
        return next((place for place in self.places if place.id == id), None)

    def remove(self, place: Place) -> None:
        index = self.places.index(place)
        del self.places[index]
        if self.active == place.id:
            heir = self.find(place.opener) or next(iter(self.places[max(index - 1, 0) :]), None)
            self.active = heir.id if heir else None
