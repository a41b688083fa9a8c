"""Schedules and webhooks in a Moorage of several machines."""

import asyncio
from datetime import timedelta

import pytest

from broker.errors import MachineAwayError, RequestError
from broker.protocol import events as e
from broker.triggers.schedules import timing
from broker.triggers.schedules.records import NewSchedule
from broker.triggers.webhooks import service
from tests.support.harness import Session, of
from tests.support.waiting import eventually
from tests.support.webhooks import Hook


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr("broker.cluster.cluster.HEARTBEAT_SECONDS", 0.2)


async def ended_runs(machine, id, count):
    views = machine.broker.schedules.views

    async def check():
        runs = await views.runs(id)
        return len(runs) >= count and not views.get(id).open_run and all(it.status == "done" for it in runs)

    await eventually(check)
    return await views.runs(id)


async def stop(machine, seen_by):
    await machine.stop()
    await seen_by.broker.cluster.refresh()


async def test_a_schedule_fires_once_on_its_machine_and_follows_its_session(machines, monkeypatch):
    desk, attic = await machines.brokers("desk", "attic")
    editor, views = desk.broker.schedules.editor, desk.broker.schedules.views
    (attic.workspace / "boats").mkdir()
    with pytest.raises(RequestError, match="not a folder"):
        await editor.add(NewSchedule(prompt="Count", cron="@daily", workspace="boats"))
    daily = await editor.add(NewSchedule(prompt="Count", cron="@daily", workspace="boats", machine="attic"))
    await editor.run_now(daily.id)
    [run] = await ended_runs(desk, daily.id, 1)
    session = await desk.store.session(run.session)
    assert (session.machine, session.workspace) == ("attic", str(attic.workspace / "boats"))
    reminder = await editor.add(NewSchedule(prompt="Remind", at="+1h", session=session.id))
    assert reminder.work.machine == "attic"

    await stop(attic, desk)
    assert views.describe(await editor.edit(daily.id, {"prompt": "Count again"})).is_away
    with pytest.raises(MachineAwayError):
        await editor.edit(daily.id, {"workspace": "."})
    now = timing.now
    monkeypatch.setattr(timing, "now", lambda: now() + timedelta(days=3))
    await desk.broker.elsewhere.mover.move(session.id, None, ".")
    await ended_runs(desk, reminder.id, 1)
    assert len(await views.runs(daily.id)) == 1

    await attic.start()
    late, _ = await ended_runs(desk, daily.id, 2)
    assert late.missed == 2 and (await desk.store.session(late.session)).machine == "attic"
    texts = [it.text for it in of(e.UserMessage, await Session(desk, session.id).entries())]
    assert texts == ["Count", "Remind"]


async def test_a_delivery_arrives_anywhere_and_starts_once_on_the_webhooks_machine(machines, provider, monkeypatch):
    desk, attic = await machines.brokers("desk", "attic")
    hook = await Hook.add(desk, machine="attic")
    first, twin = await asyncio.gather(hook.deliver(b"1", "a"), Hook(attic, hook.id, hook.secret).deliver(b"1", "a"))
    await twin.until(e.TurnEnded)
    assert first.id == twin.id and (await twin.state()).workspace == str(attic.workspace)

    await stop(attic, desk)
    webhooks = desk.broker.webhooks
    webhook = await webhooks.definitions.change(hook.id, {"name": "Gate", "workspace": str(attic.workspace)})
    waiting = [await hook.deliver(b"2", "b"), await hook.deliver(b"2", "b")]
    assert [it.outcome for it in await webhooks.latest_deliveries(webhook)] == ["waiting", "started"]
    monkeypatch.setattr(service, "MAX_WAITING", 1)
    with pytest.raises(MachineAwayError):
        await hook.deliver(b"3", "c")
    machines.nats.stop()
    await attic.start()
    await desk.broker.cluster.refresh()
    waiting.append(await hook.deliver(b"3", "c"))

    async def have_started():
        return await hook.outcomes() == ["started"] * 3

    await eventually(have_started)
    for run in waiting:
        await Session(attic, run.id).until(e.TurnEnded)
    assert len(provider.requests) == 3
