"""Serves a session's WebSocket: it sends events and takes commands."""

import asyncio
import time
from itertools import count
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from pydantic_core import to_json

from broker.broker import Broker
from broker.errors import RequestError
from broker.log.feed import FeedItem, Subscription
from broker.protocol import events as e
from broker.protocol.commands import COMMAND
from server.dependencies import BrokerDep, SettingsDep, SiteDep
from server.middleware.errors import report_error
from server.sockets.lifecycle import (
    NO_SUCH_SESSION,
    TRY_AGAIN,
    CloseCode,
    accept_and_close,
    close_when,
    first_close_code,
    running_tasks,
)
from tools.common import json_text
from web.tab_view import TabView

HEARTBEAT_SECONDS = 15
FRAMES_AT_ONCE = 16

router = APIRouter()


@router.websocket("/api/ws")
async def watch(
    socket: WebSocket,
    broker: BrokerDep,
    site: SiteDep,
    settings: SettingsDep,
    session: str = "",
    after: Annotated[int, Query(ge=0)] = 0,
    html: bool = False,
) -> None:
    id = session or None

    async def serve() -> CloseCode:
        async with broker.watch(id, after, is_page=html) as subscription:
            view = TabView(broker.queries, broker.catalogue, site, settings.message_page_limit) if html else None
            return await SessionSocket(socket, broker, id, subscription, view).serve()

    await accept_and_close(socket, serve)


class SessionSocket:
    """Sends everything through the subscription's backlog, so that there is one order, one limit and one writer."""

    def __init__(
        self, socket: WebSocket, broker: Broker, session: str | None, subscription: Subscription, view: TabView | None
    ) -> None:
        self._socket = socket
        self._broker = broker
        self._session = session
        self._subscription = subscription
        self._view = view
        self._sent_at = time.monotonic()

    async def serve(self) -> CloseCode:
        dropped = close_when(self._subscription.dropped, TRY_AGAIN)
        loops = [self._read(), self._write(), self._send_heartbeats(), dropped]
        if self._view and self._session:
            loops.append(self._follow_sharing(self._session))
        async with running_tasks(self._socket, *loops) as tasks:
            reading = tasks[0]  # What a client sent just before it left is still carried out.
            return await first_close_code(tasks) or await reading

    async def _write(self) -> CloseCode:
        sent = count(1)
        async for item in self._subscription:
            try:
                await self._socket.send_text(await self._frame(item))
            except WebSocketDisconnect:
                return None
            self._sent_at = time.monotonic()
            if isinstance(item, e.SessionDeleted) and item.id == self._session:
                return NO_SUCH_SESSION
            if next(sent) % FRAMES_AT_ONCE == 0:
                await asyncio.sleep(0)  # Nothing above has to wait, so a long backlog would hold the loop.
        return TRY_AGAIN

    async def _frame(self, item: FeedItem) -> str:
        content = await self._view.content(item, self._subscription.state) if self._view else None
        if content is None:
            return item.frame
        return f'{item.frame[:-1]},"content":{to_json(content).decode()}}}'

    async def _send_heartbeats(self) -> CloseCode:
        while True:
            await asyncio.sleep(self._sent_at + HEARTBEAT_SECONDS - time.monotonic())
            if time.monotonic() >= self._sent_at + HEARTBEAT_SECONDS:
                self._sent_at = time.monotonic()
                self._subscription.offer(e.Heartbeat())

    async def _follow_sharing(self, session: str) -> CloseCode:
        async for is_shared in self._broker.shares.follow(session):
            self._subscription.offer(e.SharingChanged(is_shared=is_shared))
        return TRY_AGAIN

    async def _read(self) -> CloseCode:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            self._subscription.offer(await self._handle_frame(message.get("text") or message.get("bytes") or ""))
            await asyncio.sleep(0)  # Likewise for a flood of frames.
        return None

    async def _handle_frame(self, frame: str | bytes) -> e.TransientEvent:
        try:
            fields = json_text.parse(frame)
        except json_text.JsonTooComplexError as error:
            return e.Error(id=None, code="invalid", message=f"The frame {error}.")
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            return e.Error(id=None, code="invalid", message="A frame is one JSON object.")
        if fields.get("type") == "ping":
            return e.Heartbeat()
        try:
            command = COMMAND.validate_python(fields)
            if self._session is None:
                raise RequestError("no_session", "This socket watches no session. Connect with `?session=ID`.")
            await self._broker.send(self._session, command)
        except Exception as error:
            report, id = report_error(error), fields.get("id")
            is_readable = isinstance(id, str) and len(id) <= 300
            return e.Error(id=id if is_readable else None, code=report.code, message=report.safe_message)
        return e.Ack(id=command.id)
