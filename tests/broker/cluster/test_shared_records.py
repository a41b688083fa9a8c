import asyncio

from tests.support.waiting import eventually


async def test_settings_are_the_same_everywhere(machines):
    desk, attic = await machines.brokers("desk", "attic")
    here, there = desk.broker, attic.broker

    await asyncio.gather(here.budget.change_caps(day=5), there.budget.change_caps(session=2))
    await eventually(lambda: all((it.budget.caps.day, it.budget.caps.session) == (5, 2) for it in (here, there)))

    machines.nats.stop()
    await here.budget.change_caps(day=None)
    there.cluster._is_due.set()
    await eventually(lambda: there.budget.caps.day is None)
