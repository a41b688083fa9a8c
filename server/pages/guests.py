"""Serves a shared session to guests. These routes need no token, and each checks the link's secret."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.responses import HTMLResponse, Response

from broker.protocol.events import END_OF_LOG
from broker.sharing.links import Share, ShareLinks
from server.dependencies import GuestsDep, SharesDep, SiteDep
from server.files.downloads import SANDBOX_POLICY
from server.middleware.limits import GUEST_FOLDER, guest_work
from web.files import pictures
from web.sharing.view import GuestView
from web.site import Site
from web.templating import render_in_thread

router = APIRouter(prefix=f"{GUEST_FOLDER}{{secret}}", include_in_schema=False)


def address_of(site: Site, secret: str) -> str:
    return f"{site.base}{GUEST_FOLDER}{secret}"


@asynccontextmanager
async def admitted(shares: ShareLinks, secret: str) -> AsyncIterator[Share]:
    """Gives a link's guest a turn. Raises NotFoundError, also if the link has ended by the end of the block."""
    share = await shares.open(secret)
    async with guest_work.turn(share.id):
        yield share
    await shares.open(secret)


@router.get("")
async def show_shared_session(shares: SharesDep, guests: GuestsDep, site: SiteDep, secret: str) -> Response:
    async with admitted(shares, secret) as share:
        view = GuestView(guests, await guests.state(share), address_of(site, secret))
        parts = {"head": await view.head(), "thread": await view.thread(await guests.page(view.state))}
        html = await render_in_thread("sharing/guest.html", site, address=view.address, seq=view.state.seq, **parts)
    return HTMLResponse(html)


@router.get("/earlier")
async def show_earlier_messages(
    shares: SharesDep, guests: GuestsDep, site: SiteDep, secret: str, before: Annotated[int, Query(ge=1, lt=END_OF_LOG)]
) -> Response:
    async with admitted(shares, secret) as share:
        view = GuestView(guests, await guests.state(share), address_of(site, secret))
        html = await view.thread(await guests.page(view.state, before=before))
    return HTMLResponse(html)


@router.get("/pictures/{seq}/{index}")
async def show_shared_picture(
    shares: SharesDep,
    guests: GuestsDep,
    secret: str,
    seq: Annotated[int, Path(ge=1, lt=END_OF_LOG)],
    index: Annotated[int, Path(ge=0)],
) -> Response:
    async with admitted(shares, secret) as share:
        with await guests.picture(share, seq, index) as file:
            picture = await pictures.for_embedding(file)
    return Response(picture.data, media_type=picture.media_type, headers={"content-security-policy": SANDBOX_POLICY})
