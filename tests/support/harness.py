"""A real broker in the test's own process, with a real store and real tools, in front of a scripted provider."""

import asyncio
import json
import uuid
from contextlib import AsyncExitStack

from broker.broker import Broker
from broker.log import transcript
from broker.models.options import ModelOptions
from broker.options import BrokerOptions
from broker.protocol import events as e
from broker.protocol.commands import COMMAND
from broker.sessions.creation import SessionRequest
from tests.support.waiting import eventually


def of(kind, items):
    """The events of one class among entries, events, or both."""
    return [event for item in items if isinstance(event := getattr(item, "event", item), kind)]


class Harness:
    def __init__(self, root, provider):
        self.home, self.workspace, self.provider = root / "home", root / "workspace", provider
        self.home.mkdir()
        self.workspace.mkdir()
        self.tools = []  # They join the built-in ones, or stand in for those of the same name.
        self.options = {}
        self.broker = None
        self.watchers = AsyncExitStack()
        self.write_models()

    def write_models(self, **fields):
        (self.home / "models.json").write_text(json.dumps(self.provider.models_json(**fields)))

    @property
    def store(self):
        return self.broker._store

    @property
    def checkpoints(self):
        return self.broker._checkpoints

    async def start(self):
        key = self.options["cluster"].secrets_key if self.options.get("cluster") else None
        models = ModelOptions(self.home, self.home / "pi", "openai-completions/m", secrets_key=key, environment={})
        self.broker = await Broker.open(BrokerOptions(self.home, self.workspace, models, **self.options), self.tools)

    async def stop(self):
        await self.watchers.aclose()
        broker, self.broker = self.broker, None
        return await broker.close()

    async def restart(self):
        await self.stop()
        await self.start()

    async def close(self):
        if self.broker:
            for folder in self.home.glob("sessions/*"):
                for process in await self.broker.folder(folder.name).processes():
                    await process.stop()
                await self.broker.terminals.close_session(folder.name)
            await self.stop()

    async def session(self, **fields):
        if not self.broker:
            await self.start()
        return Session(self, (await self.broker.create(SessionRequest(**fields))).id)


class Session:
    def __init__(self, harness, id):
        self.harness, self.id = harness, id

    async def send(self, type, **fields):
        command = COMMAND.validate_python({"id": uuid.uuid4().hex, "type": type, **fields})
        await self.harness.broker.send(self.id, command)
        return command.id

    async def state(self):
        return await self.harness.broker.state(self.id)

    async def entries(self, after=0):
        return [entry async for entry in transcript.read(self.harness.store, await self.state(), after=after)]

    async def until(self, kind, count=1, after=0, seconds=60):
        """All entries past `after`, as soon as that many of one class are among them."""
        async with asyncio.timeout(seconds), self.harness.broker.subscribe(self.id, after) as attachment:
            entries = []
            async for item in attachment:
                entries += [item] if isinstance(item, e.LogEntry) else []
                if len(of(kind, entries)) >= count:
                    return entries
        raise AssertionError("the attachment was dropped")

    async def ask(self, text, **fields):
        """The entries of one turn."""
        after = (await self.state()).seq
        await self.send("prompt", text=text, **fields)
        return await self.until(e.TurnEnded, after=after)

    async def rewind(self, seq, **fields):
        """The seq of the rewound, once the files are back."""
        await self.send("rewind", seq=seq, **fields)
        await eventually(self.is_idle)
        return await self.latest(e.Rewound)

    async def latest(self, kind):
        return [entry.seq for entry in await self.entries() if isinstance(entry.event, kind)][-1]

    async def is_idle(self):
        return (await self.state()).status == "idle"

    async def tab(self, after=0):
        tab = Tab(await self.harness.watchers.enter_async_context(self.harness.broker.subscribe(self.id, after)))
        self.harness.watchers.callback(tab.reading.cancel)
        return tab


class Tab:
    """Reads all that an attachment gives."""

    def __init__(self, attachment):
        self.seen = []
        self.reading = asyncio.create_task(self._read(attachment))

    async def _read(self, attachment):
        async for item in attachment:
            self.seen.append(item)

    async def until(self, kind, count=1):
        await eventually(lambda: len(of(kind, self.seen)) >= count)
        return of(kind, self.seen)

    @property
    def entries(self):
        return [item for item in self.seen if isinstance(item, e.LogEntry)]

    @property
    def streamed(self):
        return "".join(delta.text for delta in of(e.Delta, self.seen) if delta.kind == "text")
