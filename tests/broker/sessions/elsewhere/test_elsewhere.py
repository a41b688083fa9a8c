import asyncio
import threading
from functools import partial

import pytest

from broker.cluster.cluster import own_facts
from broker.errors import ConflictError, NotFoundError, OtherMachineError, RequestError
from broker.mcp import switches
from broker.protocol import events as e
from broker.sessions.elsewhere import news
from broker.triggers.webhooks.definitions import WebhookSettings
from tests.support.harness import Session, Tab, of
from tests.support.pi import png
from tests.support.provider import Call, Hold, Say
from tests.support.waiting import eventually
from tools.base.tool import tool
from tools.base.traits import Traits
from tools.extensions.mcp.credentials import ServerId
from web.pages.layout import changed_rows
from web.site import Site


async def watch(harness, id=None):
    subscription = await harness.watchers.enter_async_context(harness.broker.watch(id))
    tab = Tab(subscription)
    harness.watchers.callback(tab.reading.cancel)
    return tab


def latest(tab, kind):
    return of(kind, tab.seen)[-1]


def texts(entries):
    return [message.text for message in of(e.UserMessage, entries)]


async def test_messages_wait_for_a_machine_and_enter_once_in_order_and_before_newer_ones(machines):
    desk, attic = await machines.brokers("desk", "attic")
    session = await attic.session()
    await session.ask("one")
    await attic.stop()
    afar, tab = Session(desk, session.id), await watch(desk, session.id)
    for text in ("two", "never", "two", "three"):
        await afar.send("prompt", id=text, text=text)
    await afar.send("prompt", text="four", attachments=["lost.png"])
    for _ in range(2):
        await afar.send("withdraw_message", id="withdrawal", message="never")
    await afar.send("prompt", id="never", text="never")
    with pytest.raises(ConflictError, match="attic cannot be reached"):
        await afar.send("pause")
    await eventually(lambda: [it.preview for it in latest(tab, e.Away).messages] == ["two", "three", "four"])
    assert texts(tab.entries) == ["one"]
    await desk.store.elsewhere.mask_waiting(lambda text: text.replace("three", "[purged]"))
    with pytest.raises(OtherMachineError):
        await desk.broker.queries.get_own(session.id)

    await attic.start()
    await session.send("prompt", text="five")
    four = "four\n[The attachment lost.png did not come along.]"
    assert texts(await session.until(e.TurnEnded, 5)) == ["one", "two", "[purged]", four, "five"]
    await eventually(tab.reading.done)
    assert await attic.store.elsewhere.own_with_waiting() == []


async def test_the_list_the_inbox_messages_and_stop_cross_machines_with_nats_and_without(machines, provider):
    desk, attic = await machines.brokers("desk", "attic")
    doomed, sidebar = await attic.session(), await watch(desk)
    session = await attic.session()
    provider.script(Call("ask", question="Which pier?"))
    await session.send("prompt", text="Moor it")
    await eventually(lambda: [it.questions for it in of(e.InboxChanged, sidebar.seen)][-1:] == [1])
    [waiting] = await desk.broker.inbox.waiting()
    assert waiting.state.turn.questions[0].text == "Which pier?" and await desk.broker.inbox.count_everywhere() == 1

    machines.nats.stop()
    await eventually(lambda: not desk.broker.cluster.is_reachable("attic"))
    tab = await watch(desk, session.id)
    afar = Session(desk, session.id)
    provider.script(Call("ask", question="Which berth?"))
    await afar.send("answer", question=waiting.state.turn.questions[0].question, value="North")
    await tab.until(e.Question, 2)
    with pytest.raises(ConflictError, match="not open"):
        await afar.send("answer", question="another", value="South")
    await afar.send("abort")
    await afar.send("prompt", text="Never mind")
    await attic.broker.delete(doomed.id)
    await attic.broker.update(session.id, title="Renamed")
    assert [end.reason for end in await tab.until(e.TurnEnded, 2)] == ["aborted", "done"]
    assert latest(tab, e.Away).is_online and (await sidebar.until(e.SessionDeleted))[0].id == doomed.id
    await eventually(lambda: latest(sidebar, e.SessionsChanged).sessions[0].title == "Renamed")
    await eventually(lambda: latest(sidebar, e.InboxChanged).questions == 0)
    await desk.watchers.aclose()
    await eventually(lambda: "news.list" not in desk.broker.cluster.bus._subscriptions)


async def test_a_second_answer_is_refused_also_if_the_first_is_delivered_meanwhile(machines, provider, monkeypatch):
    desk, attic = await machines.brokers("desk", "attic")
    session, waiting = await attic.session(), desk.broker.elsewhere.waiting
    provider.script(Call("ask", question="Which pier?"))
    await session.send("prompt", text="Moor it")
    [asked], afar = of(e.Question, await session.until(e.Question)), Session(desk, session.id)
    await attic.stop()
    await afar.send("answer", question=asked.question, value="North")

    async def read_and_then_deliver(id, read=waiting._read_state):
        state = await read(id)
        await attic.start()
        await session.until(e.Answered)
        return state

    monkeypatch.setattr(waiting, "_read_state", read_and_then_deliver)
    with pytest.raises(ConflictError):
        await afar.send("answer", question=asked.question, value="South")


async def test_a_session_goes_on_elsewhere_and_its_frozen_owner_ends_what_it_ran(machines, provider):
    desk, attic = await machines.brokers("desk", "attic")
    session, mover = await attic.session(mode="full"), desk.broker.elsewhere.mover
    provider.script(Call("task", prompt="Sound the depth"), Call("bash", command="sleep 600"))
    picture = await attic.broker.folder(session.id).save("bay.png", png())
    await session.send("prompt", text="Chart the bay", attachments=[picture.name])
    [start] = of(e.ChildStarted, await session.until(e.ChildStarted))
    [call] = of(e.ToolStarted, await Session(attic, start.child).until(e.ToolStarted))
    process = attic.broker.folder(start.child).process(call.call)
    await eventually(process.is_alive)
    with pytest.raises(ConflictError, match="attic is online"):
        await mover.move(session.id, None, ".")

    frozen = attic.broker.cluster
    frozen._heartbeat.cancel()
    await attic.store.renew_lease(own_facts(attic.workspace), has_left=True)
    moved, child = Session(desk, session.id), Session(desk, start.child)
    await moved.send("prompt", text="And the reef")
    with pytest.raises(RequestError, match="not a folder"):
        await mover.move(session.id, None, "nowhere")
    with pytest.raises(ConflictError, match="goes with that"):
        await mover.move(child.id, None, ".")
    await asyncio.gather(mover.move(session.id, None, "."), mover.move(session.id, "desk", "."))
    await eventually(moved.is_idle)
    state = await moved.state()
    assert (state.machine, state.workspace) == ("desk", str(desk.workspace))
    assert [(it.text, it.held) for it in state.queue] == [("And the reef", True)]
    assert "outcome is unknown" in of(e.ToolResult, await child.entries())[0].text
    with pytest.raises(OtherMachineError):
        await attic.broker.update(session.id, title="Stale")

    frozen._heartbeat = asyncio.create_task(frozen._beat())
    await eventually(lambda: not attic.broker._sessions.runners)
    await eventually(process.ended_at)
    provider.script(Say("Charted."))
    await moved.send("release_message")
    entries = await moved.until(e.TurnEnded, 2)
    assert len(of(e.Moved, entries)) == 1 and of(e.TurnEnded, entries)[-1].reason == "done"
    assert any("The machine attic, where you worked" in request.text for request in provider.requests)
    await desk.broker.delete(session.id)
    await eventually(lambda: not attic.broker.folder(child.id).path.exists())


async def test_a_gone_machines_session_can_be_deleted_and_a_forgotten_home_gets_the_others_back(machines):
    desk, attic = await machines.brokers("desk", "attic")
    deleted, kept = await attic.session(), await attic.session()
    await attic.broker.secrets.put("SHOP", "a secret of the shop")
    for each in (attic, desk):
        state = await (await each.session()).state()
        await each.broker.permissions.add_rule(state, "bash(make *)", "workspace")
        await each.broker.trust.decide(state.workspace, [e.TrustItem.of("Hooks", "a", "make")], trusted=True)
        await eventually(partial(each.broker.secrets.find, "SHOP"))
        await each.broker.secrets.allow(["SHOP"], state.workspace)
    await attic.broker.webhooks.definitions.add(WebhookSettings(prompt="Look"))
    for project in ("attic:/shop", "desk:/shop"):
        await desk.broker.memory.save_edit(project, "- A note", None)
        await switches.Switches(desk.store).switch(project, ServerId("notes"), is_on=False)

    def rights():
        ruled = [it.workspace for it in desk.broker.permissions.rules]
        trusted = [it.project for it in desk.broker.trust.projects]
        return [it.partition(":")[0] for it in sorted((*ruled, *trusted, *desk.broker.secrets.find("SHOP").projects))]

    with pytest.raises(ConflictError, match="attic is online"):
        await desk.broker.elsewhere.forget_machine("attic")
    await eventually(lambda: rights() == ["attic"] * 3 + ["desk"] * 3)
    await attic.stop()
    await desk.broker.elsewhere.forget_machine("attic")
    await eventually(lambda: rights() == ["desk"] * 3)
    assert (await desk.broker.webhooks.definitions.all())[0].paused_by
    assert await desk.broker.memory.projects() == ["attic (forgotten):/shop", "desk:/shop"]
    assert [it["project"] for it in (await desk.store.records(switches.RECORDS)).values()] == ["/shop"]
    await desk.broker.delete(deleted.id)
    assert [it.name for it in await desk.broker.machines()] == ["desk"]
    assert (await desk.broker.queries.readable_state(kept.id)).away.others == ("desk",)

    await attic.start()
    await kept.ask("Still here")
    with pytest.raises(NotFoundError):
        await deleted.state()


async def test_an_owner_that_wakes_after_a_move_takes_no_further_step_and_does_not_follow_the_new_log(
    machines, provider
):
    desk, attic = await machines.brokers("desk", "attic")
    has_begun, is_moved = asyncio.Event(), asyncio.Event()

    @tool(Traits("write"))
    async def cell(context):
        has_begun.set()
        await is_moved.wait()
        return await context.step("write", {"path": "late", "content": ""})

    attic.tools.append(cell)
    await attic.restart()
    session = await attic.session(mode="full")
    provider.script(Call("cell"))
    await session.send("prompt", text="Chart the bay")
    await has_begun.wait()
    frozen, stale = attic.broker.cluster, attic.broker._sessions.runners[session.id].journal
    frozen._heartbeat.cancel()
    await attic.store.renew_lease(own_facts(attic.workspace), has_left=True)
    await desk.broker.elsewhere.mover.move(session.id, None, ".")
    is_moved.set()
    await eventually(lambda: stale.is_lost)
    for _ in range(2):  # The second begins by looking for what became of the first.
        with pytest.raises(OtherMachineError):
            await stale.append(e.Titled(title="Stale", by="person"))
    assert stale.state.machine == "attic" and stale.state.turn

    frozen._heartbeat = asyncio.create_task(frozen._beat())
    frozen._is_due.set()
    await eventually(lambda: not attic.broker._sessions.runners)
    assert not (attic.workspace / "late").exists()


async def test_tabs_fetch_the_list_after_a_flood_of_news_and_when_a_machine_goes(machines, monkeypatch):
    monkeypatch.setattr(news, "FLOOD_PAUSE_SECONDS", 0.01)
    desk, attic = await machines.brokers("desk", "attic")
    sidebar = await watch(desk)
    await desk.broker.cluster.bus.check()
    await attic.broker.cluster.broadcast(news.TOPIC, [f"s{number}" for number in range(news.BATCH + 1)])
    await sidebar.until(e.ListOutdated, 2)
    assert not of(e.SessionDeleted, sidebar.seen)
    await attic.session()
    assert not (await sidebar.until(e.SessionsChanged))[0].sessions[0].is_away

    sidebar.seen.clear()
    await attic.stop()
    await sidebar.until(e.ListOutdated)
    [away] = (await desk.broker.queries.recent(limit=1)).sessions
    row = changed_rows(Site("Moorage", ""), [away.model_copy(update={"status": "working"})])
    assert "Waits for its machine" in row and "spinner" not in row


async def test_a_stop_that_has_waited_comes_before_any_further_request(machines, provider):
    desk, attic = await machines.brokers("desk", "attic")
    provider.script([Hold(threading.Event())])
    session = await attic.session()
    await session.send("prompt", text="go")
    await eventually(lambda: provider.requests)
    await attic.stop()
    await Session(desk, session.id).send("abort")
    await attic.start()
    kinds = [type(entry.event) for entry in await session.until(e.TurnEnded)]
    assert kinds.index(e.AbortRequested) < kinds.index(e.Recovered) and len(provider.requests) == 1
