from datetime import UTC, datetime


async def test_a_machine_measures_and_frees_only_its_own_sessions(machines):
    desk, attic = await machines.brokers("desk", "attic")
    own, others = await desk.session(), await attic.session()
    storage = desk.broker.storage
    report = await storage.report()
    assert report.database == "postgresql" and report.kinds["conversations"] > report.sessions[0].size > 0
    for listed in (report.sessions, (await storage.plan("sessions", days=0)).sessions):
        assert [it.id for it in listed] == [own.id]
    for removal in ("checkpoints", "outputs", "sessions"):
        assert (await storage.remove(removal, datetime.now(UTC), [own.id, others.id])).kept == [others.id]
    await storage.free_spare()
    assert [it.id for it in await desk.store.space.all_sessions()] == [others.id]
