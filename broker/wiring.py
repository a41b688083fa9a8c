"""Builds the broker's parts and joins them, starts them in order, and closes them."""

import asyncio
import logging
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import Self

from broker.agent.prompt import PromptBuilder
from broker.alerts import Alerts
from broker.cluster.cluster import Cluster, joining_for
from broker.deletion import SessionDeleter, stop_programs
from broker.errors import OtherMachineError, UnreadableLogError
from broker.forgetting import revoke_rights
from broker.log.feed import Feed
from broker.log.row_pacing import FetchTimes
from broker.models.providers.saved import PREFERENCES
from broker.models.settings import ModelSettings
from broker.models.settings.authorizations import Authorizations
from broker.options import BrokerOptions
from broker.permissions.spending import RECORDS as CAPS
from broker.purge.everywhere import ClusterPurges
from broker.purge.service import PurgeService
from broker.services import Services
from broker.sessions import retention
from broker.sessions.changes import ChangeQueries
from broker.sessions.context import ContextQueries
from broker.sessions.dispatcher import Dispatcher
from broker.sessions.elsewhere.service import Elsewhere
from broker.sessions.git.access import GitAccess
from broker.sessions.git.actions import GitActions
from broker.sessions.git.queries import GitQueries
from broker.sessions.inbox import Inbox
from broker.sessions.overview import RunningOverview
from broker.sessions.queries import SessionQueries
from broker.sessions.registry import SessionRegistry
from broker.sessions.running_commands import RunningCommand, running_terminals, still_running
from broker.sessions.secret_answers import SecretAnswers
from broker.sessions.setup import SetupQueries
from broker.sessions.transfer.importer import Importer
from broker.sessions.transfer.service import TransferService
from broker.setup.agent_files import AgentFiles
from broker.setup.personal import PersonalInstructions
from broker.sharing.guests import GuestQueries
from broker.sharing.links import ShareLinks
from broker.sharing.scan import KeyScanner
from broker.skills.service import SkillService
from broker.state.session import State
from broker.storage.removals import SessionRemovals
from broker.storage.service import StorageService
from broker.store import Store
from broker.store.borrowing import open_borrowing
from broker.triggers.runs import RunStarter
from broker.triggers.schedules.service import ScheduleService
from broker.triggers.webhooks.service import WebhookService
from broker.workspaces.files.service import FileService
from broker.workspaces.new_folders import NewFolders
from tools.base.service import Records
from tools.base.tool import Tool

log = logging.getLogger(__name__)


class Wiring:
    """The parts of a `Broker`. The public attributes are the services that routes use."""

    def __init__(self, options: BrokerOptions, services: Services) -> None:
        self.options = options
        self._services = services
        self._store = services.store
        self._checkpoints = services.checkpoints
        self._feed = Feed()
        self._fetch_times = FetchTimes()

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
        self._dispatcher = Dispatcher(services, self._sessions)
        self.elsewhere = (
            Elsewhere(
                services,
                self._sessions,
                self._feed,
                options.workspace,
                self._dispatcher.handle,
                partial(stop_programs, services),
            )
            if self.cluster
            else None
        )
        self.secret_answers = SecretAnswers(services.secrets, self._sessions)
        self.worktrees = services.worktrees
        self._runs = RunStarter(self._sessions, services.permissions, services.worktrees)
        self.webhooks = WebhookService(services, self._runs, self.alerts, options)
        purges = PurgeService(
            services,
            self._sessions,
            self._feed,
            self.transfers.wait,
            self.schedules.registry,
            self.webhooks,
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
        removals = SessionRemovals(services, self._sessions, self._deleter.delete, self.schedules.registry)
        self.storage = StorageService(services, removals, is_postgres=bool(options.database_url))
        self._sweeps: list[asyncio.Task[None]] = []

    @classmethod
    async def open(cls, options: BrokerOptions, further_tools: Iterable[Tool] = ()) -> Self:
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
                await broker._sessions.families.start(broker._deleter.delete)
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
        if not options.borrowed_home:
            broker._sweeps.append(asyncio.create_task(store.reserve.keep_forever()))
        if options.retention_days is not None:
            age = timedelta(days=options.retention_days)
            broker._sweeps.append(asyncio.create_task(retention.sweep(store, age, broker._deleter.delete)))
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

    async def state(self, id: str) -> State:
        async with self._sessions.hold(id) as runner:
            return runner.journal.state

    async def _readable_state(self, id: str) -> State:
        try:
            return await self.state(id)
        except OtherMachineError:
            assert self.elsewhere
            return await self.elsewhere.reader.state(id)

    @property
    def working(self) -> int:
        """Counts the sessions that are working."""
        return sum(runner.busy for runner in self._sessions.runners.values())

    async def _follow_caps_and_prices(self) -> None:
        await self.budget.load()
        await self.catalogue.saved.load()
        await self._dispatcher.review_spending_questions()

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
            for kind in self.options.ended_by_a_restore:
                await self._store.delete_records(kind)
            await self.schedules.editor.hold_all()
            await self.webhooks.hold()
        if is_restored:
            await self.webhooks.definitions.drop_revoked_secrets()
            await self._store.clear_restored_mark()
