"""Serves the inbox: all that waits for the person, to be answered in place."""

import asyncio

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from server.dependencies import InboxDep, SiteDep
from server.pages.layout import LayoutDep
from web.pages import inbox as view

router = APIRouter(include_in_schema=False)


@router.get("/inbox")
async def inbox_page(layout: LayoutDep, inbox: InboxDep, site: SiteDep) -> Response:
    cards = await asyncio.to_thread(view.cards, site, await inbox.waiting())
    return await layout.page("inbox/page.html", cards=cards)


@router.get("/inbox/cards")
async def inbox_cards(inbox: InboxDep, site: SiteDep, below: str = "") -> Response:
    waiting = await inbox.waiting(below=below or None)
    return HTMLResponse(await asyncio.to_thread(view.cards, site, waiting, is_embedded=bool(below)))
