"""Owns the sessions: which of them are awake, and the one door through which they are changed and watched."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from broker import commands as c
from broker import events as e
from broker.agent import approvals, confinement, policy
from broker.agent.agent import Services
from broker.blocks import ThinkingLevel
from broker.checkpoints import undo
from broker.checkpoints.keeper import Checkpoints
from broker.errors import NotFound, Refusal, StoreUnavailable
from broker.feed import Attachment, Feed
from broker.folder import Folder, new_id
from broker.models.catalogue import SCRIPTED, Catalogue
from broker.models.options import ModelOptions
from broker.models.wires import Wires
from broker.permissions import PermissionOptions, Permissions
from broker.rules import decide
from broker.running import StillRunning, still_running
from broker.runtime import Runtime
from broker.skills import Skills
from broker.spending import Budget
from broker.state import State, as_title
from broker.store import Loaded, Store
from broker.transfer.transfers import Transfers
from tools.browser.browser import Browser
from tools.browser.options import BrowserOptions
from tools.builtin import TOOLS
from tools.desktop.equipment import Desktop, DesktopOptions
from tools.equipment import Equipment
from tools.extensions.registry import Registry
from tools.shell.environment import command_environment
from tools.skills.active import ActiveSkill
from tools.skills.library import Library, SkillOptions
from tools.tool import Tool
from tools.web.options import WebOptions
from tools.web.tool import web_tools

log = logging.getLogger(__name__)

RETENTION_SWEEP_SECONDS = 3600
TOUR_ELSEWHERE = "The scripted tour runs only in a scratch workspace of its own. Start it from /settings."


@dataclass(frozen=True)
class Options:
    home: Path
    workspace: Path
    models: ModelOptions
    database_url: str | None = None
    secrets: tuple[str, ...] = ()
    """Values, such as the token, that no variable of a command's environment may hold."""
    retention_days: float | None = None
    skills: SkillOptions = field(default_factory=SkillOptions)
    browser: BrowserOptions = field(default_factory=BrowserOptions)
    permissions: PermissionOptions = field(default_factory=PermissionOptions)
    desktop: DesktopOptions = field(default_factory=DesktopOptions)
    checkpoints: bool = True
    web: WebOptions = field(default_factory=WebOptions)


class Broker:
    def __init__(self, options: Options, services: Services) -> None:
        self.options = options
        self.store = services.store
        self.catalogue = services.catalogue
        self.budget = services.budget
        self.permissions = services.permissions
        self.tools = services.tools
        self.equipment = services.equipment
        self.checkpoints = services.checkpoints
        self.skills = Skills(services.skills, services.tools, options.workspace)
        self._services = services
        self._feed = Feed()
        self.tally = self._feed.tally
        self.transfers = Transfers(self, self._feed.announce)
        self._awake: dict[str, Runtime] = {}
        self._waking: dict[str, asyncio.Lock] = {}
        self._holders: Counter[str] = Counter()
        self._deletions: set[asyncio.Task[None]] = set()
        self._sweeper: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, options: Options, further_tools: Iterable[Tool] = ()) -> "Broker":
        """Opens the home and takes up every unfinished turn. Raises StartupError."""
        store = await Store.open(options.home, options.database_url)
        try:
            permissions = await Permissions.open(store, options.permissions)
            wires = Wires()
            catalogue = await Catalogue.open(options.models, store, wires)

            def environment() -> dict[str, str]:
                return command_environment(catalogue.key_variables, options.secrets)

            browser = Browser(options.browser, options.home, store, environment)
            equipment: dict[str, Equipment] = {"browser": browser, "desktop": Desktop(options.home, options.desktop)}
            tools = (*TOOLS, *web_tools(options.web, browser))
            for each in equipment.values():
                await each.open()
                tools = (*tools, *each.tools)
            registry = Registry((*tools, *further_tools), options.home, environment)
            skills = Library(options.home, options.skills)
            services = Services(
                home=options.home,
                store=store,
                catalogue=catalogue,
                wires=wires,
                budget=await Budget.open(store),
                permissions=permissions,
                tools=registry,
                secrets=options.secrets,
                skills=skills,
                checkpoints=Checkpoints(options.home, is_on=options.checkpoints),
                equipment=equipment,
            )
            broker = cls(options, services)
            await broker.transfers.clean_up()
            for id in await store.unfinished():
                async with broker._hold(id) as runtime:
                    runtime.recover()
        except BaseException:
            await store.close()
            raise
        registry.start()
        if options.retention_days is not None:
            broker._sweeper = asyncio.create_task(broker._sweep(timedelta(days=options.retention_days)))
        return broker

    async def close(self) -> list[StillRunning]:
        """Stops all work in a way that the next server continues, and says which commands run on meanwhile."""
        if self._sweeper:
            self._sweeper.cancel()
        await asyncio.gather(*self._deletions, return_exceptions=True)
        runtimes = list(self._awake.values())
        await asyncio.gather(*(runtime.suspend() for runtime in runtimes))
        running = await still_running(self.store, self.options.home, [runtime.journal.state for runtime in runtimes])
        await asyncio.gather(self.tools.close(), *(each.close() for each in self.equipment.values()))
        await self.checkpoints.close()
        await self.catalogue.close()
        await self._services.wires.close()
        await self.store.close()
        return running

    async def create(
        self,
        *,
        workspace: str | None = None,
        model: str | None = None,
        thinking: ThinkingLevel | None = None,
        mode: e.Mode | None = None,
        sandbox: e.Sandbox | None = None,
    ) -> e.Session:
        chosen = await self.catalogue.find(model) if model else await self.catalogue.default()
        state = State(id=new_id(16))
        if chosen is SCRIPTED:
            if workspace:
                raise Refusal("bad_workspace", TOUR_ELSEWHERE)
            workspace = await self.folder(state.id).make_scratch()
        created = e.SessionCreated(
            workspace=await asyncio.to_thread(_existing_folder, self.options.workspace, workspace or "."),
            model=chosen.ref if chosen else None,
            thinking=thinking or (self.catalogue.thinking_for(chosen) if chosen else None),
            mode=mode or self.permissions.defaults.mode,
            sandbox=sandbox or self.permissions.defaults.sandbox,
        )
        await confinement.require(replace(state, **dict(created)), self._services)
        async with self._hold(state.id, new=Loaded(state, None)) as runtime:
            await runtime.journal.commit(lambda _: [created])
            return runtime.journal.state.session

    async def state(self, id: str) -> State:
        async with self._hold(id) as runtime:
            return runtime.journal.state

    async def send(self, id: str, command: c.Command) -> None:
        """Returns once the command is committed. Raises Refusal."""
        async with self._hold(id) as runtime:
            attachments = [await self.folder(id).artifact(name) for name in getattr(command, "attachments", ())]
            if isinstance(command, c.Configure) and not await self.store.knows_command(id, command.id):
                await confinement.require(
                    replace(runtime.journal.state, sandbox=command.sandbox or "off"), self._services
                )
            command = await self._with_known_model(runtime.journal.state, command)
            skill = await self._invoked_skill(runtime.journal.state, command)
            if isinstance(command, c.Rewind | c.Revert):
                await undo.carry_out(runtime.agent, command, skill)
                return
            admitted = await self._store_rule(runtime.journal.state, command)
            await runtime.journal.commit(
                lambda state: decide(state, command, tuple(attachments), skill, admitted), command=command.id
            )
            if isinstance(command, c.StopJob):
                await self.folder(id).process(command.job).stop()

    async def update(
        self, id: str, *, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> e.Session:
        events: list[e.Stored] = []
        if title is not None:
            if not title.strip():
                raise Refusal("invalid", "The title is empty.")
            events.append(e.Titled(title=as_title(title, 200), by="person"))
        if (pinned, archived) != (None, None):
            events.append(e.Filed(pinned=pinned, archived=archived))
        async with self._hold(id) as runtime:
            await runtime.journal.commit(lambda _: events)
            return runtime.journal.state.session

    async def delete(self, id: str) -> None:
        """Removes the session with its events, its files and its processes."""
        deletion = asyncio.create_task(self._delete(id))
        self._deletions.add(deletion)
        deletion.add_done_callback(self._deletions.discard)
        try:
            await asyncio.shield(deletion)
        except StoreUnavailable:
            with suppress(Refusal):
                await self.state(id)  # The session is still there, and waking it lets its turn go on.
            raise

    @asynccontextmanager
    async def attach(self, id: str | None, after: int = 0) -> AsyncIterator[Attachment]:
        """Watches one session past `after`, and the list of sessions; with no id, the list alone."""
        if id is None:
            attachment = Attachment(self.store, None, after)
            self._feed.add(id, attachment)
        else:
            async with self._hold(id) as runtime:
                # Nothing awaits between reading the state and subscribing, so there is no gap.
                attachment = Attachment(self.store, runtime.journal.state, after, runtime.journal.live.replay())
                self._feed.add(id, attachment)
        try:
            yield attachment
        finally:
            self._feed.remove(id, attachment)

    @property
    def working(self) -> int:
        return sum(runtime.busy for runtime in self._awake.values())

    @property
    def clients(self) -> int:
        return self._feed.clients

    def folder(self, id: str) -> Folder:
        return Folder(self.options.home, id)

    async def _with_known_model(self, state: State, command: c.Command) -> c.Command:
        model = command.model if isinstance(command, c.Configure | c.Rewind) else None
        if not model or await self.store.knows_command(state.id, command.id):
            return command
        chosen = await self.catalogue.find(model)
        if chosen is SCRIPTED and not await self.folder(state.id).is_scratch(state.workspace):
            raise Refusal("unknown_model", TOUR_ELSEWHERE)
        return command.model_copy(update={"model": chosen.ref})

    async def _invoked_skill(self, state: State, command: c.Command) -> ActiveSkill | None:
        text = command.text if isinstance(command, c.Send | c.EditMessage | c.Rewind) else None
        if not (text and text.lstrip().startswith("/")):
            return None
        if await self.store.knows_command(state.id, command.id):  # It is acknowledged, whatever became of the skill.
            return None
        return await self.skills.invoked(state.workspace, text, policy.Paths(state, self._services).readable)

    async def _store_rule(self, state: State, command: c.Command) -> list[str]:
        """Before the answer is committed, so that the very next call meets the rule."""
        if not (isinstance(command, c.Answer) and command.remember) or await self.store.knows_command(
            state.id, command.id
        ):
            return []
        decide(state, command)  # An answer that comes too late stores nothing.
        return await approvals.remember(self.permissions, state, command)

    @asynccontextmanager
    async def _hold(self, id: str, new: Loaded | None = None) -> AsyncIterator[Runtime]:
        """Keeps a session awake for the length of the block."""
        self._holders[id] += 1
        try:
            async with self._waking.setdefault(id, asyncio.Lock()):
                if id not in self._awake:
                    loaded = new or (await self.store.load(id) if id.isascii() and id.isalnum() else None)
                    if loaded is None:
                        raise NotFound("There is no such session.")
                    self._awake[id] = Runtime(loaded, self._services, self._feed, lambda: self._let_sleep(id))
            yield self._awake[id]
        finally:
            self._holders[id] -= 1
            if runtime := self._awake.get(id):
                runtime.stir()
            self._let_sleep(id)

    def _let_sleep(self, id: str) -> None:
        if not self._holders[id] and not (id in self._awake and self._awake[id].busy):
            for table in (self._awake, self._waking, self._holders):
                table.pop(id, None)

    async def _delete(self, id: str) -> None:
        async with self._hold(id) as runtime, self._waking[id]:
            await runtime.stop()
            await runtime.journal.close()
            try:
                await self.folder(id).stop_processes()
                await asyncio.gather(*(each.forget(id) for each in self.equipment.values()))
                await self.permissions.forget(id)
                await self.store.delete(id)
            finally:
                self._awake.pop(id, None)
        self._feed.announce(e.SessionDeleted(id=id))
        await self.checkpoints.settle(id)
        await self.folder(id).remove()

    async def _sweep(self, retention: timedelta) -> None:
        while True:
            try:
                while old := await self.store.archived_before(datetime.now(UTC) - retention, limit=100):
                    for id in old:
                        await self.delete(id)
            except (NotFound, StoreUnavailable) as fault:
                log.warning("Old archived sessions could not be deleted: %s", fault.message)
            await asyncio.sleep(RETENTION_SWEEP_SECONDS)


def _existing_folder(base: Path, typed: str) -> str:
    path = os.path.join(base, os.path.expanduser(typed))
    if not os.path.isdir(path):
        raise Refusal("bad_workspace", f"The workspace {typed[:300]!r} is not a folder on the server.")
    if not os.access(path, os.X_OK):
        raise Refusal("bad_workspace", f"The server's user may not enter the workspace {typed[:300]!r}.")
    return os.path.realpath(path)
