import asyncio
import threading

import pytest

from broker.cluster.cluster import own_facts
from broker.errors import StoreUnavailableError
from broker.purge.service import IN_OLD_FILES
from broker.store import erasing
from broker.store.checkpoints import WorkspaceRecord
from broker.store.database import shared_postgres
from broker.store.database.postgres import Postgres
from tests.support.waiting import eventually
from tools.browser.tabs.registry import RECORD as BROWSER_TABS


async def test_a_machine_keeps_what_it_stored_alone_and_its_start_leaves_the_work_of_others(machines):
    desk = machines.harness("desk")
    joining, desk.options["cluster"] = desk.options["cluster"], None
    await desk.start()
    session = await desk.session()
    folder = (await session.state()).workspace
    await desk.store.put_record(BROWSER_TABS, session.id, {})
    await desk.store.checkpoints.save_checkpoint(WorkspaceRecord(folder, "of-desk"), [])
    desk.options["cluster"] = joining
    await desk.restart()
    await desk.store.mark_incomplete("arriving")
    await desk.store.checkpoints.save_checkpoint(busy := WorkspaceRecord("/same/path", "of-desk", writers="[{}]"), [])

    [attic] = await machines.brokers("attic")
    assert (await attic.store.checkpoints.add_workspace_record(folder, "of-attic")).project == "of-attic"
    assert await attic.store.checkpoints.unused_projects() == ["of-attic"]
    assert not await attic.store.records(BROWSER_TABS) and not await attic.store.workspaces(9)
    assert await attic.store.workspaces(9, everywhere=True) == [folder]

    assert (
        await desk.store.incomplete() == ["arriving"]
        and await desk.store.checkpoints.workspace_record("/same/path") == busy
    )
    assert (await desk.store.checkpoints.workspace_record(folder)).project == "of-desk"
    assert session.id in await desk.store.records(BROWSER_TABS)
    assert (await desk.broker.transfers.fork(session.id)).machine == "desk"

    await desk.store.put_record(*erasing.MARK, True)
    attic.broker.cluster.count_working = lambda: 1
    wrote_at = attic.store._writer.wrote_at
    await attic.store.renew_lease(own_facts(attic.workspace, working=1))
    assert attic.store._writer.wrote_at == wrote_at
    with pytest.raises(StoreUnavailableError, match="Another machine is at work"):
        await desk.store._eraser.erase(only_if_quiet=True)


async def test_a_large_rebuild_waits_serves_all_machines_and_keeps_their_leases(machines, monkeypatch):
    desk, attic = await machines.brokers("desk", "attic")
    await (await attic.session()).ask("the key is sk-0123456789")
    monkeypatch.setattr(erasing, "SMALL_BYTES", 0)
    assert IN_OLD_FILES in (await desk.broker.purges.purge("sk-0123456789")).kept
    assert await attic.store.record(*erasing.MARK)

    for each in (desk, attic):
        each.broker.cluster._heartbeat.cancel()
    before = await desk.store.machines()
    began, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(shared_postgres, "EXTEND_SECONDS", 0.02)
    monkeypatch.setattr(Postgres, "rebuild", lambda *_: (began.set(), may_end.wait(20)))

    async def are_extended():
        return all(now.seen_at > old.seen_at for old, now in zip(before, await attic.store.machines(), strict=True))

    rebuilding = asyncio.create_task(desk.store._eraser.erase())
    await eventually(began.is_set)
    await eventually(are_extended)
    may_end.set()
    await rebuilding
    assert not await desk.store.record(*erasing.MARK) and not await attic.store.record(*erasing.MARK)
