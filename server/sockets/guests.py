"""Serves a guest's WebSocket. It sends only HTML of the shared session, never an event's frame, and takes nothing."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect

from broker.log.feed import Subscription
from broker.protocol import events as e
from broker.sharing.guests import GuestQueries
from broker.sharing.links import ShareLinks
from server.dependencies import BrokerDep, GuestsDep, SharesDep, SiteDep
from server.middleware.limits import GUEST_FOLDER, MAX_GUESTS_PER_LINK, TooManyGuestsError
from server.pages.guests import address_of, admitted
from server.sockets.lifecycle import TRY_AGAIN, CloseCode, accept_and_close, first_close_code, running_tasks
from server.sockets.session import HEARTBEAT_SECONDS
from web.conversation.messages import PROSE_CHARACTERS
from web.sharing.view import TEMPLATE, GuestView
from web.templating import macro

PAUSE_SECONDS = 0.3
SEND_SECONDS = 30
TAKES_NOTHING = 1008

router = APIRouter()


@router.websocket(f"{GUEST_FOLDER}{{secret}}/live")
async def watch_shared_session(
    socket: WebSocket,
    broker: BrokerDep,
    shares: SharesDep,
    guests: GuestsDep,
    site: SiteDep,
    secret: str,
    after: Annotated[int, Query(ge=0, lt=e.END_OF_LOG)] = 0,
) -> None:
    async def serve() -> CloseCode:
        share = await shares.open(secret)
        if shares.viewers(share) >= MAX_GUESTS_PER_LINK:
            return TRY_AGAIN
        with shares.watch(share) as socket.state.signed_out:
            async with broker.watch(share.session, e.END_OF_LOG) as subscription:
                return await GuestSocket(socket, shares, guests, subscription, secret).serve(
                    address_of(site, secret), after
                )

    await accept_and_close(socket, serve)


class GuestSocket:
    """Takes the feed only as a sign that something has changed, and then draws the session as it is by now."""

    def __init__(
        self, socket: WebSocket, shares: ShareLinks, guests: GuestQueries, subscription: Subscription, secret: str
    ) -> None:
        self._socket = socket
        self._shares = shares
        self._guests = guests
        self._subscription = subscription
        self._secret = secret
        self._draft = ""
        self._is_away = False
        self._head_shown: tuple[int, bool] | None = None
        self._changed = asyncio.Event()

    async def serve(self, address: str, seen: int) -> CloseCode:
        async with running_tasks(self._socket, self._read(), self._follow(), self._write(address, seen)) as tasks:
            return await first_close_code(tasks)

    async def _read(self) -> CloseCode:
        return TAKES_NOTHING if (await self._socket.receive())["type"] == "websocket.receive" else None

    async def _follow(self) -> CloseCode:
        async for item in self._subscription:
            match item:
                case e.Delta(kind="text") if len(self._draft) < PROSE_CHARACTERS:
                    self._draft += item.text
                case e.LogEntry(event=e.AssistantMessage() | e.TurnEnded() | e.Purged()) | e.Activity(kind="retrying"):
                    self._draft = ""
                case e.Away():
                    self._is_away = not item.is_online
                case e.LogEntry() | e.Synced():
                    pass
                case _:
                    continue
            self._changed.set()
        return TRY_AGAIN

    async def _write(self, address: str, seen: int) -> CloseCode:
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), HEARTBEAT_SECONDS)
                self._changed.clear()
                async with admitted(self._shares, self._secret):
                    html, seen = await self._update(address, seen)
                await asyncio.wait_for(self._socket.send_text(html), SEND_SECONDS)
                await asyncio.sleep(PAUSE_SECONDS)
        except (TooManyGuestsError, TimeoutError):
            return TRY_AGAIN
        except WebSocketDisconnect:
            return None

    async def _update(self, address: str, seen: int) -> tuple[str, int]:
        """Returns the HTML for a guest who has the events up to `seen`, and the seq that it brings them to."""
        state, draft = self._subscription.state, self._draft
        assert state
        view, head, thread, replaces_all = GuestView(self._guests, state, address), None, None, False
        if self._head_shown != (state.seq, self._is_away):
            self._head_shown = (state.seq, self._is_away)
            head = await view.head(is_away=self._is_away)
        if state.seq != seen:
            page = await self._guests.since(state, seen)
            replaces_all = page.replaces_all
            thread = await view.thread(page, with_older=replaces_all)
        return macro(TEMPLATE, "update")(state.seq, head, thread, replaces_all, await view.draft(draft)), state.seq
