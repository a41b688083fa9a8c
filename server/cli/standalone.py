"""Runs a session in this process, for `moorage run --standalone`. It opens no port."""

import asyncio
import json
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from broker.broker import Broker
from broker.errors import RequestError, StartupError
from broker.log.feed import Subscription
from broker.protocol import events as e
from broker.protocol.commands import COMMAND
from broker.sessions.creation import SessionRequest
from broker.standalone import open_standalone
from server.cli.backend import Backend, Channel
from server.cli.client import Json
from server.settings import Settings
from server.startup import home, logs, options


@asynccontextmanager
async def open_backend(settings: Settings, workspace: Path, note: Callable[[str], None]) -> AsyncIterator[Backend]:
    """Yields a backend whose sessions end with the block. Raises StartupError."""
    home.prepare(settings)
    token = home.known_token(settings)
    logs.configure(settings.log_level, settings.log_format, options.secrets(settings, token))
    try:
        async with open_standalone(options.broker_options(settings, None, workspace, token), note) as broker:
            yield StandaloneBackend(broker)
    except StartupError as error:
        raise StartupError(settings.reword(str(error))) from None


class StandaloneBackend:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def page(self, session: str) -> None:
        return None

    def channel(self, session: str, note: Callable[[str], None]) -> Channel:
        return BrokerChannel(self._broker, session)

    async def create(self, *, branch_hint: str = "", **fields: Any) -> Json:
        # Runs that start at once with one prompt would pick the same branch, so that is named after the session.
        session = await self._broker.create(SessionRequest(**fields))
        await self._broker.update(session.id, title=branch_hint or "Run")  # It spares the request for a title.
        return session.model_dump(mode="json")

    async def session(self, session: str) -> Json:
        return (await self._broker.queries.get(session)).model_dump(mode="json")

    async def command(self, session: str, type: str, **fields: Any) -> None:
        await _send(self._broker, session, {"id": uuid.uuid4().hex, "type": type, **fields})

    async def attach(self, session: str, name: str, content: bytes) -> str:
        return (await self._broker.folder(session).save(name, content)).name

    async def questions(self) -> list[Json]:
        return [
            {"session": waiting.state.id, **asked.model_dump(mode="json")}
            for waiting in await self._broker.inbox.waiting()
            for asked in waiting.state.running_turn.questions
        ]

    async def give_secret(self, session: str, question: str, value: str) -> None:
        await self._broker.secret_answers.give(session, question, value, None)

    async def export(self, session: str, file: BinaryIO) -> None:
        async for piece in self._broker.queries.export(await self._broker.state(session)):
            await asyncio.to_thread(file.write, piece.encode())


class BrokerChannel:
    def __init__(self, broker: Broker, session: str) -> None:
        self._broker = broker
        self._session = session
        self._unsent: asyncio.Queue[Json] = asyncio.Queue()

    def send(self, type: str, **fields: Any) -> str:
        id = uuid.uuid4().hex
        self._unsent.put_nowait({"id": id, "type": type, **fields})
        return id

    async def frames(self) -> AsyncGenerator[Json]:
        seq = (await self._broker.state(self._session)).seq
        while True:
            async with self._broker.subscribe(self._session, seq) as subscription:
                sender = asyncio.create_task(self._send_commands(subscription))
                try:
                    async for item in subscription:
                        frame = json.loads(item.frame)
                        seq = frame.get("seq", seq)
                        yield frame
                finally:
                    sender.cancel()

    async def _send_commands(self, subscription: Subscription) -> None:
        while command := await self._unsent.get():
            try:
                await _send(self._broker, self._session, command)
            except RequestError as error:
                subscription.offer(e.Error(id=command["id"], code=error.code, message=error.message))


async def _send(broker: Broker, session: str, fields: Json) -> None:
    try:
        command = COMMAND.validate_python(fields)
    except ValidationError as error:
        raise RequestError("invalid", f"{error.errors()[0]['msg']}.") from None
    await broker.send(session, command)
