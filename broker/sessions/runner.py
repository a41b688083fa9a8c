"""Runs one loaded session: holds its journal, and starts the tasks that its state calls for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from broker.agent import loop, model_client, recovery, title
from broker.agent.agent import Agent
from broker.agent.call_context import ScheduleCall
from broker.errors import RequestError, StoreUnavailableError
from broker.log.feed import Feed
from broker.log.journal import Journal
from broker.protocol import commands as c
from broker.protocol import events as e
from broker.services import Services
from broker.sessions.children.delegation import CreateSession, Delegator
from broker.sessions.children.following import FOR_THE_PARENT, ChildFollower, HoldJournal, Parent
from broker.sessions.children.instructing import Instructor
from broker.sessions.children.remote_children import RemoteChildren
from broker.sessions.handler import CommandHandler
from broker.skills.service import SkillService
from broker.state.folder import SessionFolder
from broker.state.session import State
from broker.store import LoadedSession, LogConflictError

log = logging.getLogger(__name__)

WORK = "work"
TITLE = "title"
FAILURE_PAUSE_SECONDS = 1
CALL_GRACE_SECONDS = 10


class SessionRunner:
    def __init__(
        self,
        loaded: LoadedSession,
        services: Services,
        skills: SkillService,
        feed: Feed,
        *,
        parent: Parent | None,
        remote_children: RemoteChildren | None,
        hold: HoldJournal,
        create: CreateSession,
        schedule: ScheduleCall,
        on_idle: Callable[[], None],
    ) -> None:
        self.journal = Journal(loaded.state, services.store, feed, services.secrets, self._on_commit)
        self.parent = parent
        self.children = ChildFollower(
            self.journal, Instructor(services.store, services.worktrees), hold, remote_children
        )
        delegator = Delegator(self.journal, services.agent_kinds, services.catalogue, hold, create, remote_children)
        self.agent = Agent(self.journal, services, delegator.delegate, schedule, self.root_state)
        self.commands = CommandHandler(
            journal=self.journal,
            folder=SessionFolder(services.home, loaded.state.id),
            store=services.store,
            linked_commands=services.linked_commands,
            catalogue=services.catalogue,
            confinement=services.confinement,
            permissions=services.permissions,
            tools=self.agent.tools,
            skills=skills,
            undo=self.agent.undo,
            memory=self.agent.memory,
        )
        self._services = services
        self._on_idle = on_idle
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stopping = False
        if loaded.draft:
            self.journal.in_flight.restore(loaded.draft)

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    async def handle(self, command: c.Command) -> None:
        """Commits a command. New limits and a stop have reached the children by the time it returns."""
        if isinstance(command, c.Configure | c.Send | c.Shell):
            await self.root_state()  # After a crash, an idle child may not have heard of its parent's latest limits.
        await self.commands.handle(command)
        state = self.journal.state
        if isinstance(command, c.Abort):
            await self.children.sync_all(state.running_children)
        elif isinstance(command, c.Configure) and (command.mode or command.sandbox):
            await self.children.sync_all(state.children)

    async def root_state(self) -> State:
        """Returns the state of the session at the top of the tree, once it has heard of all that this one did."""
        return await self.parent.root_above(self.journal) if self.parent else self.journal.state

    async def root_above(self, child: Journal) -> State:
        await self.children.sync(child.state.id)
        return await self.root_state()

    def check_child(self, id: str) -> None:
        self.children.due.add(id)
        self.start_due_tasks()

    def recover(self) -> None:
        """Takes up what an earlier server left unfinished."""
        self.children.check_all()
        self._notify_parent()
        self._start(WORK, self._recover())
        self.start_due_tasks()

    async def _recover(self) -> None:
        await recovery.recover(self.journal, self.agent.tools)
        if self._services.cluster:
            with suppress(RequestError):
                await self.root_state()  # A session above it may have been stopped or limited meanwhile.

    async def end_all_work(self) -> None:
        """Ends what is unfinished instead of taking it up. Nothing starts, even if the commit fails."""
        self._stopping = True
        await recovery.end_all_work(self.journal)
        self._stopping = False

    async def recover_after(self, first: Awaitable[None]) -> None:
        """Recovers once something has been done that may stop the work, and starts nothing until then."""
        self._stopping = True
        try:
            await first
        finally:
            self._stopping = False
            self.recover()

    def start_due_tasks(self) -> None:
        """Starts the agent loop if a step is due, and a task for each running job and each child that needs one."""
        if self._stopping:
            return
        state = self.journal.state
        if WORK not in self._tasks and loop.next_step(state):
            self._start(WORK, self.agent.run())
        for job in state.running_jobs:
            if job.start.job not in self._tasks:
                self._start(job.start.job, self.agent.jobs.follow(job.start))
        for child in self.children.due - self._tasks.keys():
            self._start(child, self.children.sync(child))

    async def stop(self) -> None:
        """Ends the tasks. Commands go on running, and the log says what is still to do."""
        self._stopping = True
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Stops the tasks for the length of the block. They then go on from the log, as they do after a restart."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CALL_GRACE_SECONDS):
                await self.journal.until(lambda state: recovery.can_resume_calls(self.agent.tools, state))
        was_stopping = self._stopping
        try:
            await self.stop()
            await self.journal.commit(lambda state: model_client.unfinished(self.journal, state, "interrupted"))
            yield
        finally:
            self.agent.forget_history()
            self._stopping = was_stopping
            self.start_due_tasks()

    async def suspend(self) -> None:
        await self.stop()
        with suppress(StoreUnavailableError):  # The next server then treats this stop as a crash.
            await recovery.suspend(self.journal)

    def _on_commit(self, entry: e.LogEntry) -> None:
        event = entry.event
        self.agent.on_commit(entry)
        if isinstance(event, e.AbortRequested) and WORK in self._tasks:
            self._tasks[WORK].cancel()
        if title.is_due(self.journal.state, event) and TITLE not in self._tasks and not self._stopping:
            self._start(TITLE, title.write(self.journal, self._services.store, self.agent.models))
        self._services.checkpoints.on_event(self.journal.state, event)
        self._services.mcp.running.follow(self.journal.state)
        self._notify_tool_services(event)
        self.children.on_commit(event)
        if isinstance(event, FOR_THE_PARENT):
            self._notify_parent()
        self.start_due_tasks()

    def _notify_parent(self) -> None:
        if self.parent:
            self.parent.check_child(self.journal.state.id)

    def _notify_tool_services(self, event: e.StoredEvent) -> None:
        state = self.journal.state
        for name, service in self._services.tool_services.items():
            is_taken = name in state.taken_screens
            if isinstance(event, e.TurnEnded):
                service.on_turn_ended(state.id, is_taken_over=is_taken)
            elif isinstance(event, e.ToolResult) and not (state.turn and state.turn.calls):
                service.on_calls_done(state.id, is_taken_over=is_taken)

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        def finished(_: asyncio.Task[None]) -> None:
            work.close()  # It never began if the task was cancelled at once.
            del self._tasks[name]
            self.start_due_tasks()
            if not self._tasks:
                self._on_idle()

        self._tasks[name] = asyncio.create_task(self._run_task(work), name=f"{self.journal.state.id} {name}")
        self._tasks[name].add_done_callback(finished)

    async def _run_task(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs a task, and pauses after a failure. It is then started again if its work is still due."""
        outage: e.Activity | None = None
        is_broken = False
        # The waits come after the handlers: `except*` can wrap a cancellation in a group, which cancels nothing.
        try:
            await work
        except* LogConflictError:
            pass  # The journal catches up with the log at its next write.
        except* StoreUnavailableError as errors:
            outage = e.Activity(kind="storage", reason=str(errors.exceptions[0]))
        except* Exception:
            is_broken = True
            if not self.journal.is_lost:
                log.exception("Session %s met an unexpected error", self.journal.state.id)
        if self._stopping:  # An error while it was being cancelled has taken the cancellation's place.
            return
        if outage:
            self.journal.in_flight.show(outage)
            try:
                await asyncio.sleep(FAILURE_PAUSE_SECONDS)
            finally:
                self.journal.in_flight.show(None)
        if is_broken:
            if self.journal.is_lost:  # It must not start again. The next heartbeat ends it, with all that it ran.
                await asyncio.Future()
            await asyncio.sleep(FAILURE_PAUSE_SECONDS)
