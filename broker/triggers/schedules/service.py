"""Wires together the parts of schedules, and runs the scheduler."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from broker.alerts import Alerts
from broker.services import Services
from broker.sessions.registry import SessionRegistry
from broker.state.session import State
from broker.triggers.places import TriggerPlaces
from broker.triggers.runs import RunStarter
from broker.triggers.schedules.calls import ScheduleCalls
from broker.triggers.schedules.editor import ScheduleEditor
from broker.triggers.schedules.registry import ScheduleRegistry
from broker.triggers.schedules.scheduler import Scheduler
from broker.triggers.schedules.views import ScheduleViews
from broker.triggers.schedules.worker import RunWorker


class ScheduleService:
    def __init__(
        self, services: Services, alerts: Alerts, workspace: Path, load_state: Callable[[str], Awaitable[State]]
    ) -> None:
        self.registry = ScheduleRegistry(services.store, TriggerPlaces(services.store, services.cluster))
        self.editor = ScheduleEditor(self.registry, services, alerts, workspace)
        self.views = ScheduleViews(self.registry, services.store, services.secrets, load_state)
        self.calls = ScheduleCalls(self.registry, self.editor, services.confinement)
        self._services = services
        self._alerts = alerts
        self._task: asyncio.Task[None] | None = None

    def start(self, sessions: SessionRegistry, runs: RunStarter) -> None:
        """Begins to fire the schedules."""
        worker = RunWorker(self.registry, self._services, sessions, runs, self._alerts)
        scheduler = Scheduler(self.registry, worker.carry_out)
        if self._services.cluster:
            self._services.cluster.on_heartbeat.append(scheduler.on_heartbeat)
        self._task = asyncio.create_task(scheduler.run())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
