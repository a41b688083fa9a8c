"""The broker's interface to the server: it creates, commands, watches and deletes sessions."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from broker.agent import secret_use, trust_gate
from broker.agent.prompt import PromptBuilder
from broker.alerts import Alerts
from broker.cluster.cluster import Cluster, joining_for, own_facts
from broker.deletion import SessionDeleter, stop_programs
from broker.errors import (
    ConflictError,
    NotFoundError,
    OtherMachineError,
    RequestError,
    UnreadableLogError,
)
from broker.forgetting import revoke_rights
from broker.log.feed import Feed, Subscription
from broker.models.providers.saved import PREFERENCES
from broker.models.settings import ModelSettings
from broker.models.settings.authorizations import Authorizations
from broker.options import BrokerOptions
from broker.permissions.spending import RECORDS as CAPS
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.purge.everywhere import ClusterPurges
from broker.purge.service import PurgeService
from broker.services import Services
from broker.sessions import retention
from broker.sessions.changes import ChangeQueries
from broker.sessions.context import ContextQueries
from broker.sessions.creation import SessionRequest
from broker.sessions.elsewhere.pacing import RowPacer
from broker.sessions.elsewhere.service import Elsewhere
from broker.sessions.git.access import GitAccess
from broker.sessions.git.actions import GitActions
from broker.sessions.git.queries import GitQueries
from broker.sessions.inbox import Inbox
from broker.sessions.overview import RunningOverview
from broker.sessions.queries import SessionQueries
from broker.sessions.registry import SessionRegistry
from broker.sessions.runner import SessionRunner
from broker.sessions.running_commands import RunningCommand, running_terminals, still_running
from broker.sessions.setup import SetupQueries
from broker.sessions.transfer.importer import Importer
from broker.sessions.transfer.service import TransferService
from broker.sessions.trust_answers import TrustAnswers
from broker.setup.agent_files import AgentFiles
from broker.setup.personal import PersonalInstructions
from broker.sharing.guests import GuestQueries
from broker.sharing.links import ShareLinks
from broker.sharing.scan import KeyScanner
from broker.skills.service import SkillService
from broker.state.folder import SessionFolder, new_id
from broker.state.session import State
from broker.store import Store
from broker.store.borrowing import open_borrowing
from broker.store.machines import Machine
from broker.triggers.runs import RunStarter
from broker.triggers.schedules.service import ScheduleService
from broker.triggers.webhooks.service import WebhookService
from broker.workspaces.files.service import FileService
from broker.workspaces.new_folders import NewFolders
from tools.base.screen import Screen
from tools.base.service import Records
from tools.base.tool import Tool
from tools.common.text import one_line

log = logging.getLogger(__name__)


class Broker:
    """Runs all sessions. Its methods change them, and its public attributes are the services that routes use."""

    def __init__(self, options: BrokerOptions, services: Services) -> None:
        self.options = options
        self._services = services
        self._store = services.store
        self._checkpoints = services.checkpoints
        self._feed = Feed()

        self.cluster = services.cluster
        self.alerts = Alerts(self._store)
        self.queries = SessionQueries(self._store, options.home, self.state, services.secrets, self._readable_state)
        self.changes = ChangeQueries(self._store, self._checkpoints, services.worktrees)
        self.context = ContextQueries(self._store, services.catalogue, self.state)
        self.setup = SetupQueries(services, self.state)
        self.personal_instructions = PersonalInstructions(services.instructions.places)
        self.overview = RunningOverview(services.programs, self.state, self.queries.folder, self.cluster)
        self.inbox = Inbox(self._feed, self._store, self._readable_state, is_in_cluster=bool(self.cluster))
        self.shares = ShareLinks(self._store)
        self.key_scanner = KeyScanner(self.queries)
        self.guests = GuestQueries(self.queries, self.key_scanner)
        self.agent_files = AgentFiles(services.agent_kinds.library, options.workspace)
        self.files = FileService(
            options.home, options.workspace, options.file_roots, options.models.pi_dir, self._checkpoints.tracker
        )
        self.new_folders = NewFolders(options.home, options.workspace, self._checkpoints.tracker)
        self.skills = SkillService(services.skills, services.tools, options.workspace)
        importer = Importer(
            options.home,
            self._store,
            services.catalogue,
            services.permissions,
            self.skills,
            options.workspace,
            services.secrets,
        )
        self.transfers = TransferService(options.home, self._store, importer, self.state, self._feed.announce)
        self.catalogue = services.catalogue
        prompts = PromptBuilder(
            services.tools, services.skills, services.confinement, services.setup, services.instructions
        )
        self.model_settings = ModelSettings(services.catalogue, prompts.sample)
        self.authorizations = Authorizations(services.catalogue, self.model_settings, services.mcp.attempt)
        self.memory = services.memory
        self.budget = services.budget
        self.permissions = services.permissions
        self.secrets = services.secrets
        self.trust = services.trust
        self.tools = services.tools
        self.mcp = services.mcp
        self.tool_services = services.tool_services
        self.terminals = services.terminals
        self.terminal_control = services.terminal_control
        self.records: Records = services.store
        self.counters = self._feed.counters

        self.schedules = ScheduleService(services, self.alerts, options.workspace, self._readable_state)
        self._sessions = SessionRegistry(
            services, self.skills, self._feed, options.workspace, self.schedules.calls.carry_out
        )
        self.elsewhere = (
            Elsewhere(
                services, self._sessions, self._feed, options.workspace, self._handle, partial(stop_programs, services)
            )
            if self.cluster
            else None
        )
        self._trust_answers = TrustAnswers(services.trust, self._store, self._sessions)
        self.creator = self._sessions.creator
        self.worktrees = services.worktrees
        self._runs = RunStarter(self._sessions, services.permissions, services.worktrees)
        self.webhooks = WebhookService(services, self._runs, self.alerts, options)
        purges = PurgeService(
            services,
            self._sessions,
            self._feed,
            self.transfers.wait,
            self.schedules.registry,
            is_postgres=bool(options.database_url),
        )
        self.purges: PurgeService | ClusterPurges = purges
        if self.cluster and self.elsewhere:
            self.purges = ClusterPurges(purges, self.cluster, self._store, services.vault)
            self.elsewhere.mover.around_move = self.purges.taking_sessions
            self.elsewhere.before_forgetting = partial(
                revoke_rights, services=services, schedules=self.schedules.registry, webhooks=self.webhooks.definitions
            )
        git_access = GitAccess(services.confinement, services.worktrees)
        self.git = GitQueries(git_access, self.changes, self.files)
        self.git_actions = GitActions(git_access, self.git, self._sessions, self._checkpoints.tracker)
        self._deleter = SessionDeleter(services, self._sessions, self._feed, self.shares, self.elsewhere)
        self._sweeps: list[asyncio.Task[None]] = []

    @classmethod
    async def open(cls, options: BrokerOptions, further_tools: Iterable[Tool] = ()) -> "Broker":
        """Opens the home and resumes every unfinished turn. Raises StartupError."""
        if options.borrowed_home:
            store = await open_borrowing(options.home, options.borrowed_home, options.database_url)
        else:
            joining = await joining_for(options.cluster, options.workspace) if options.cluster else None
            store = await Store.open(options.home, options.database_url, options.machine, joining)
        cluster = None
        try:
            if options.cluster and not options.borrowed_home:
                cluster = await Cluster.open(options.cluster, store, options.workspace)
            broker = cls(options, await Services.open(options, store, cluster, further_tools))
            await broker.transfers.clean_up()
            await broker.new_folders.clean_up()
            await broker.schedules.registry.open()
            await broker.purges.resume()
            if broker._services.shared_files:
                await broker._services.shared_files.start()
            await broker._resume()
            store.watch_records(broker._follow_caps_and_prices, CAPS, PREFERENCES)
            if cluster:
                cluster.count_working = lambda: broker.working
                assert broker._sessions.families
                await broker._sessions.families.start(broker.delete)
                await cluster.start()
            await broker.webhooks.resume()
        except BaseException:
            if cluster:
                await cluster.close()
            await store.close()
            raise
        broker.tools.start()
        if broker.elsewhere:
            broker.elsewhere.start()
        broker.schedules.start(broker._sessions, broker._runs)
        broker._sweeps.append(asyncio.create_task(broker.worktrees.sweep_forever()))
        if options.retention_days is not None:
            age = timedelta(days=options.retention_days)
            broker._sweeps.append(asyncio.create_task(retention.sweep(store, age, broker.delete)))
        return broker

    async def close(self) -> list[RunningCommand]:
        """Suspends all work so that the next server can resume it. Returns the commands that keep running."""
        for task in self._sweeps:
            task.cancel()
        await self.schedules.close()
        await self.webhooks.close()
        if self.elsewhere:
            await self.elsewhere.close()
        if self._sessions.families:
            await self._sessions.families.close()
        await self.purges.close()
        await self._deleter.close()
        runners = await self._sessions.suspend_all()
        running = await still_running(self._store, self.options.home, [runner.journal.state for runner in runners])
        running += await running_terminals(self._store, self.terminals)
        await self.authorizations.close()
        await self.new_folders.close()
        await self._services.close()
        return running

    async def create(self, **fields: Any) -> e.Session:
        """Creates a session from the fields of a `SessionRequest`. Raises RequestError."""
        return await self.creator.create(SessionRequest(**fields))

    async def state(self, id: str) -> State:
        async with self._sessions.hold(id) as runner:
            return runner.journal.state

    async def _readable_state(self, id: str) -> State:
        try:
            return await self.state(id)
        except OtherMachineError:
            assert self.elsewhere
            return await self.elsewhere.reader.state(id)

    async def send(self, id: str, command: c.Command) -> None:
        """Handles a command, and returns once it is committed. Raises RequestError."""
        if self.elsewhere:
            await self.elsewhere.waiting.send(id, command)
            return
        async with self._sessions.hold(id) as runner:
            await self._handle(runner, command)

    async def _handle(self, runner: SessionRunner, command: c.Command) -> None:
        before = runner.journal.state
        if isinstance(command, c.AnswerCommand) and trust_gate.asked(runner.journal.state):
            await self._trust_answers.handle(runner, command)
        elif isinstance(command, c.Send | c.Shell | c.Rewind | c.Revert):
            async with self.worktrees.using(runner.journal.state.workspace):
                await runner.handle(command)
        else:
            await runner.handle(command)
        is_allowed_more = runner.journal.state.overspending_allowed != before.overspending_allowed
        if is_allowed_more and (before.parent or before.children):  # Others in its tree may ask the same.
            await runner.root_state()
            await self.review_spending_questions()

    async def give_secret(self, id: str, question: str, value: str, hosts: Sequence[str] | None) -> None:
        """Stores the secret that an open question asks for, and answers the question without it."""
        async with self._sessions.hold(id) as runner:
            state = runner.journal.state
            asked = secret_use.open_question(state, question)
            if not (asked and asked.secret):
                raise ConflictError("not_open", "That question is not open. You can store the secret in Settings.")
            await self.secrets.put(asked.secret.name, value, hosts)
            await self.secrets.allow([asked.secret.name], state.project_folder)
            await runner.commands.handle(
                c.AnswerCommand(id=new_id(16), type="answer", question=question, value="allow")
            )

    async def update(
        self, id: str, *, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> e.Session:
        """Renames, pins or archives a session. What is None stays as it is."""
        events: list[e.StoredEvent] = []
        if title is not None:
            if not title.strip():
                raise RequestError("invalid", "The title is empty.")
            events.append(e.Titled(title=one_line(self.secrets.masker.mask(title), 200), by="person"))
        if (pinned, archived) != (None, None):
            events.append(e.Filed(pinned=pinned, archived=archived))
        async with self._sessions.hold(id) as runner:
            await runner.journal.commit(lambda _: events)
            return runner.journal.state.session

    async def review_spending_questions(self) -> None:
        """Resumes each turn that waits because of a cap or a price that has changed since."""
        for id in await self._store.unfinished():
            with suppress(NotFoundError, UnreadableLogError):
                async with self._sessions.hold(id) as runner:
                    await runner.agent.models.withdraw_outdated_question()

    async def delete(self, id: str, condition: retention.Condition | None = None) -> None:
        """Deletes a session with its children, files and processes, unless the condition fails at that moment."""
        await self._deleter.delete(id, condition)

    @asynccontextmanager
    async def subscribe(self, id: str | None, after: int = 0) -> AsyncIterator[Subscription]:
        """Subscribes to one session's events past `after`, and to the list of sessions. The id may be None."""
        if id is None:
            subscription = Subscription(self._store, None, after, questions=self._feed.open_questions)
            self._feed.add(id, subscription)
        else:
            async with self._sessions.hold(id) as runner:
                # Nothing awaits between reading the state and subscribing, so there is no gap.
                state, in_flight = runner.journal.state, runner.journal.in_flight.replay()
                subscription = Subscription(self._store, state, after, in_flight, questions=self._feed.open_questions)
                self._feed.add(id, subscription)
        try:
            yield subscription
        finally:
            self._feed.remove(id, subscription)

    @asynccontextmanager
    async def watch(self, id: str | None, after: int = 0, *, is_page: bool = False) -> AsyncIterator[Subscription]:
        """Subscribes for a tab: also to the other machines' part of the list, and to a session that is on one."""
        async with AsyncExitStack() as stack:
            if self.elsewhere:
                await stack.enter_async_context(self.elsewhere.news.listening())
            try:
                subscription = await stack.enter_async_context(self.subscribe(id, after))
            except OtherMachineError:
                if not (self.elsewhere and id):
                    raise
                subscription = await stack.enter_async_context(self.elsewhere.reader.subscribe(id, after))
            if self.elsewhere:
                self.elsewhere.news.tabs.add(subscription)
                stack.callback(self.elsewhere.news.tabs.remove, subscription)
            if self.elsewhere and is_page:
                subscription.diverts = stack.enter_context(closing(RowPacer(id, subscription.add))).takes
            yield subscription

    @property
    def working(self) -> int:
        """Counts the sessions that are working."""
        return sum(runner.busy for runner in self._sessions.runners.values())

    async def machines(self) -> list[Machine]:
        """Returns the machines that share this Moorage, which may be only this one."""
        if self.cluster:
            await self.cluster.refresh()
            return list(self.cluster.machines.values())
        facts = own_facts(self.options.workspace, working=self.working, has_nats=False)
        return [Machine(name=self.options.machine, online=True, seen_at=datetime.now(UTC), **dict(facts))]

    @property
    def clients(self) -> int:
        """Counts the subscribers."""
        return self._feed.clients

    def folder(self, id: str) -> SessionFolder:
        return self.queries.folder(id)

    def screen(self, id: str, name: e.ScreenName) -> Screen:
        """Returns a session's browser or desktop, for the live view. Raises NotFoundError."""
        screen = self.tool_services[name].screen(id) if name in self.tool_services else None
        if screen is None:
            raise NotFoundError(f"There is no {name} to show.")
        return screen

    async def _follow_caps_and_prices(self) -> None:
        await self.budget.load()
        await self.catalogue.saved.load()
        await self.review_spending_questions()

    async def _resume(self) -> None:
        """Resumes what the last server left unfinished. In a home restored from a backup, it ends that instead."""
        is_restored = await self._store.is_newly_restored()
        unfinished = await self._store.unfinished()
        continuing = {*unfinished, *self.terminals.sessions}
        await self._checkpoints.resume(continuing, is_restored=is_restored)
        self.terminal_control.resume(continuing, self._store.session)
        self._sessions.expect_unfinished(unfinished, is_restored=is_restored)
        if self.elsewhere:
            await self.elsewhere.waiting.deliver_before_recovery()
        for id in unfinished:
            try:
                await self.state(id)
            except UnreadableLogError as error:
                log.warning("Session %s: %s", id, error.message)
                await self._store.mark_unreadable(id)
                await self._checkpoints.forget(id)
        if is_restored and await self._store.are_records_restored():
            await self.shares.revoke_all()  # Some may have been revoked since the backup.
            await self.schedules.editor.hold_all()
            await self.webhooks.hold()
        if is_restored:
            await self._store.clear_restored_mark()
