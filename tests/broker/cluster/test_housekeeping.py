import pytest

from broker.cluster.cluster import own_facts
from broker.errors import StoreUnavailableError
from broker.store import erasing
from broker.store.checkpoints import WorkspaceRecord
from tools.browser.tabs.registry import RECORD as BROWSER_TABS


async def test_a_machine_keeps_what_it_stored_alone_and_its_start_leaves_the_work_of_others(machines):
    desk = machines.harness("desk")
    joining, desk.options["cluster"] = desk.options["cluster"], None
    await desk.start()
    session = await desk.session()
    folder = (await session.state()).workspace
    await desk.store.put_record(BROWSER_TABS, session.id, {})
    await desk.store.save_checkpoint(WorkspaceRecord(folder, "of-desk"), [])
    desk.options["cluster"] = joining
    await desk.restart()
    await desk.store.mark_incomplete("arriving")
    await desk.store.save_checkpoint(busy := WorkspaceRecord("/same/path", "of-desk", writers="[{}]"), [])

    [attic] = await machines.brokers("attic")
    assert (await attic.store.add_workspace_record(folder, "of-attic")).project == "of-attic"
    assert await attic.store.unused_projects() == ["of-attic"]
    assert not await attic.store.records(BROWSER_TABS) and not await attic.store.workspaces(9)
    assert await attic.store.workspaces(9, everywhere=True) == [folder]

    assert await desk.store.incomplete() == ["arriving"] and await desk.store.workspace_record("/same/path") == busy
    assert (await desk.store.workspace_record(folder)).project == "of-desk"
    assert session.id in await desk.store.records(BROWSER_TABS)
    assert (await desk.broker.transfers.fork(session.id)).machine == "desk"

    await desk.store.put_record(*erasing.MARK, True)
    attic.broker.cluster.count_working = lambda: 1
    wrote_at = attic.store._writer.wrote_at
    await attic.store.renew_lease(own_facts(attic.workspace, working=1))
    assert attic.store._writer.wrote_at == wrote_at
    with pytest.raises(StoreUnavailableError, match="Another machine is at work"):
        await desk.store._eraser.erase(only_if_quiet=True)
