from datetime import UTC, datetime, timedelta

import pytest

from broker.triggers.schedules import timing
from broker.triggers.schedules.records import NewSchedule
from tests.support.waiting import eventually


class Planning:
    """A broker's schedules, under a clock that moves only when it is set."""

    def __init__(self, harness):
        self.harness, self.now = harness, datetime(2030, 1, 7, 7, 0, 30, tzinfo=UTC)

    @property
    def editor(self):
        return self.harness.broker.schedules.editor

    @property
    def views(self):
        return self.harness.broker.schedules.views

    def move(self, **delay):
        self.now += timedelta(**delay)

    async def add(self, **fields):
        when = {} if "at" in fields else {"cron": "* * * * *"}
        return (await self.editor.add(NewSchedule(**{"prompt": "go", "timezone": "UTC"} | when | fields))).id

    async def runs(self, id, *statuses):
        """Waits until a schedule's runs have these statuses, the oldest first, and returns them in that order."""

        async def found():
            runs = (await self.views.runs(id))[::-1]
            is_settled = statuses[-1] in ("working", "waiting") or not self.views.get(id).open_run
            return is_settled and tuple(run.status for run in runs) == statuses and runs

        return await eventually(found)


@pytest.fixture
async def planning(harness, monkeypatch):
    planning = Planning(harness)
    monkeypatch.setattr(timing, "now", lambda: planning.now)
    monkeypatch.setattr("broker.triggers.schedules.scheduler.LOOK_AT_CLOCK_SECONDS", 0.01)
    monkeypatch.setattr("broker.triggers.schedules.worker.REVIEW_SECONDS", 0.02)
    await harness.start()
    return planning
