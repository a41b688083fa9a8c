import asyncio
import shutil
from dataclasses import replace

import nats
import pytest

from broker.errors import MachineAwayError, NotFoundError, OtherMachineError, StartupError, StoreUnavailableError
from broker.protocol import events as e
from broker.state.reducer import fold
from broker.state.session import EPOCH
from broker.store import machines as table
from tests.support.cluster import Nats
from tests.support.waiting import eventually


async def test_machines_share_the_list_search_and_spending_but_only_the_owner_writes(machines):
    desk, attic = await machines.brokers("desk", "attic")
    sessions = [await each.session() for each in (desk, attic) * 3]
    await asyncio.gather(*(session.ask(f"the tide at {session.id}") for session in sessions))
    found = (await desk.broker.queries.search("tide", limit=9)).sessions
    assert sorted(session.machine for session in found) == ["attic"] * 3 + ["desk"] * 3
    assert (await attic.broker.queries.spending(1)).popitem()[1].requests >= 6

    state = await sessions[1].state()
    entries = [e.LogEntry(state.seq + 1, EPOCH, e.Seen())]
    with pytest.raises(OtherMachineError):
        await desk.store.append(fold(state, entries), entries)


async def test_a_wrong_key_a_name_in_use_and_a_version_that_does_not_fit_are_refused(machines, monkeypatch):
    [desk] = await machines.brokers("desk")
    twin, stranger, alone = machines.harness("desk", "twin"), machines.harness("attic"), machines.harness("shed")
    with pytest.raises(StartupError, match="Another home has the name desk"):
        await twin.start()
    alone.options["cluster"] = None
    with pytest.raises(StartupError, match="Another Moorage server is using this database"):
        await alone.start()
    right = stranger.options["cluster"]
    stranger.options["cluster"] = replace(right, secrets_key="x" * 32)
    with pytest.raises(StartupError, match="MOORAGE_SECRETS_KEY is not the one"):
        await stranger.start()
    stranger.options["cluster"] = right
    monkeypatch.setattr("broker.cluster.cluster.MachineFacts", lambda **facts: table.MachineFacts(**facts, protocol=99))
    desk.broker.cluster._heartbeat.cancel()
    with pytest.raises(StartupError, match=r"cannot work with .* which desk runs"):
        await stranger.start()


async def test_a_home_takes_its_name_again_at_once_and_the_stale_server_writes_no_more(machines):
    [desk] = await machines.brokers("desk")
    session = await desk.session()
    copy = machines.harness("desk", "copy")
    shutil.copy(desk.home / "home-id", copy.home)
    await copy.start()
    with pytest.raises(StoreUnavailableError, match="has taken the name desk"):
        await desk.broker.update(session.id, title="Stale")
    assert (await copy.broker.update(session.id, title="Fresh")).title == "Fresh"


async def test_calls_follow_a_restart_and_outlast_nats_and_a_listener_learns_and_repeats_nothing(machines):
    desk, attic = await machines.brokers("desk", "attic")
    calls, overheard = [], []

    async def echo(argument):
        calls.append(argument)
        if argument is None:
            raise NotFoundError("Nothing here.")
        return argument

    async def overhear(message):
        overheard.append(message)

    await attic.restart()
    attic.broker.cluster.handle("echo", echo)
    listener = await nats.connect(machines.nats.url, allow_reconnect=False)
    await listener.subscribe(">", cb=overhear)
    for _ in range(2):  # The client writes its first ping before the subscription.
        await listener.flush()
    assert await desk.broker.cluster.call("attic", "echo", "high water") == "high water"
    request = await eventually(lambda: [it for it in overheard if it.reply][-1:])
    await listener.publish(request[0].subject, request[0].data, reply="elsewhere")
    await listener.close()
    with pytest.raises(NotFoundError, match="Nothing here"):
        await desk.broker.cluster.call("attic", "echo")
    assert calls == ["high water", None] and not any(b"water" in it.data for it in overheard)

    machines.nats.stop()
    await eventually(lambda: not desk.broker.cluster.is_reachable("attic"))
    with pytest.raises(MachineAwayError):
        await desk.broker.cluster.call("attic", "echo", 1)
    await desk.restart()
    await (await desk.session()).ask("It goes on by itself")
    await asyncio.to_thread(machines.nats.start)
    await eventually(lambda: desk.broker.cluster.is_reachable("attic") and attic.broker.cluster.is_reachable("desk"))
    assert await desk.broker.cluster.call("attic", "echo", 2) == 2


async def test_nats_refusing_the_credentials_is_said_at_the_start(machines, tmp_path):
    desk = machines.harness("desk")
    with Nats(tmp_path / "desk", "--user", "harbour", "--pass", "open-sesame") as guarded:
        desk.options["cluster"] = replace(desk.options["cluster"], nats_urls=(guarded.url,))
        with pytest.raises(StartupError, match=r"NATS refused this machine.*Authorization"):
            await desk.start()
        url = guarded.url.replace("//", "//harbour:open-sesame@")
        desk.options["cluster"] = replace(desk.options["cluster"], nats_urls=(url,))
        await desk.start()
        assert desk.broker.cluster.bus.is_connected
        await desk.stop()


async def test_a_machine_too_many_is_refused_and_a_known_one_starts_again(machines, monkeypatch):
    monkeypatch.setattr("broker.store.machines.MAX_MACHINES", 1)
    [desk] = await machines.brokers("desk")
    with pytest.raises(StartupError, match="The limit of 1 machines"):
        await machines.harness("attic").start()
    await desk.restart()
    assert [it.name for it in await desk.broker.machines()] == ["desk"]
