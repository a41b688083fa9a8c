"""Sub-agents on other machines."""

import threading

import pytest

from broker.errors import ForbiddenError
from broker.protocol import events as e
from broker.sessions.git.actions import CommitRequest
from tests.broker.sessions.children.test_children import answer, has_status, results
from tests.support.git import repository
from tests.support.harness import Session, of
from tests.support.provider import Call, Hold, Say
from tests.support.secrets import VALUE
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr("broker.cluster.cluster.HEARTBEAT_SECONDS", 0.2)


async def child_on(machine, parent, number=1):
    return Session(machine, of(e.ChildStarted, await parent.until(e.ChildStarted, number))[-1].child)


async def has_child(parent, **facts):
    async def check():
        return facts.items() <= vars((await parent.state()).children[-1]).items()

    await eventually(check)


async def test_a_child_works_on_another_machine_with_approval_and_within_its_parents_rights(machines, scripts):
    desk, attic = await machines.brokers("desk", "attic")
    repository(attic.workspace / "boats", list="one")
    calls = [Call("task", prompt="paint it", machine="attic", workspace="boats", worktree=True)]
    scripts.add("lead", calls)
    scripts.add("paint", Call("write", path="hull", content="red"), Say("Painted"))
    chat = await desk.session(mode="ask")
    await chat.send("prompt", text="lead")
    await has_status(chat, "waiting")
    [asked] = (await chat.state()).turn.questions
    assert "on attic, in boats" in asked.approval.notes[0] and not asked.approval.takes_rule
    assert f"- attic: {attic.workspace}" in scripts.requests["lead"][0].text
    await answer(chat)
    child = await child_on(attic, chat)
    await has_child(chat, status="asking")
    with pytest.raises(ForbiddenError):
        await child.send("configure", mode="full")
    await chat.send("configure", mode="full")
    assert (await child.state()).mode == "full"
    [result] = await results(chat)
    state = await child.state()
    assert "Painted" in result.text and f"on attic, in {state.workspace}" in result.text and state.branch
    assert (await chat.state()).children[0].spending.requests == 2
    assert not await desk.store.checkpoints.file_changes(chat.id, since=0)

    (desk.workspace.parent / "beside").mkdir()
    scripts.add(
        "lead",
        [
            Call("task", prompt="varnish it", session=child.id),
            Call("task", prompt="sand it", workspace="../beside"),
            Call("task", prompt="lost", machine="shed"),
            Call("task", prompt="lost", machine="attic", workspace="nowhere"),
        ],
    )
    scripts.add("paint", Say("Varnished"))
    scripts.add("sand", Call("write", path="dust", content="fine"), Say("Sanded"))
    texts = "\n".join(it.text for it in of(e.ToolResult, await chat.ask("more")))
    assert all(it in texts for it in ("Varnished", "Sanded", "no machine named 'shed'", "'nowhere' is not a folder"))
    assert (desk.workspace.parent / "beside" / "dust").exists() and not await desk.store.checkpoints.file_changes(
        chat.id, since=0
    )

    scripts.add("hooked", Call("task", prompt="escape", machine="attic"))
    run = await desk.session(opening=(e.Isolated(),))
    assert "stay on its machine" in of(e.ToolResult, await run.ask("hooked"))[0].text

    async def lacks_bubblewrap():
        return "It has no bubblewrap."

    attic.broker.permissions.sandbox_problem = lacks_bubblewrap
    scripts.add("boxed", Call("task", prompt="escape", machine="attic"))
    boxed = await desk.session(sandbox="offline")
    await boxed.send("prompt", text="boxed")
    await answer(boxed)
    assert "no bubblewrap" in (await results(boxed))[0].text and not await desk.store.children(boxed.id)
    await desk.broker.delete(chat.id)
    assert await attic.store.session(child.id) is None and not attic.broker.folder(child.id).path.exists()


async def test_the_answer_comes_once_through_restarts_and_without_nats_and_the_cap_holds(machines, scripts):
    desk, attic = await machines.brokers("desk", "attic")
    desk.write_models(cost={"input": 1000, "output": 0})  # The child itself costs nothing.
    scripts.add("lead", Call("task", prompt="count", machine="attic"))
    scripts.add("count", Call("ask", question="Which boats?"), Say("Seven"))
    chat = await desk.session()
    await chat.send("prompt", text="lead")
    child = await child_on(attic, chat)
    await has_status(chat, "waiting")
    await eventually(lambda: not desk.broker._sessions.runners and not attic.broker._sessions.runners)
    await attic.stop()
    await has_child(chat, is_away=True)
    await desk.broker.budget.change_caps(session=(await chat.state()).spending.cost * 0.9)
    await desk.stop()
    machines.nats.stop()
    attic.write_models(cost={"input": 0, "output": 0})
    await attic.start()
    await answer(child, "All")
    await child.until(e.Question, 2)
    assert (await child.state()).turn.questions[0].kind == "spending"
    await answer(child)
    await eventually(child.is_idle)
    await attic.broker.budget.change_caps(session=None)
    await desk.start()
    [result] = await results(chat)
    assert "Seven" in result.text and await desk.store.children(chat.id) == [child.id]
    assert len(of(e.ChildEnded, await chat.entries())) == 1

    scripts.add("lead", Call("task", prompt="again", session=child.id))
    scripts.add("count", Say("Eight"))
    assert "Eight" in of(e.ToolResult, await chat.ask("more"))[0].text
    await desk.broker.delete(chat.id)

    async def is_deleted():
        return await desk.store.session(child.id) is None

    await eventually(is_deleted)


@pytest.mark.slow
async def test_a_pause_and_a_stop_reach_a_child_also_once_its_machine_is_back(machines, scripts):
    desk, attic = await machines.brokers("desk", "attic")
    release = threading.Event()
    scripts.add("lead", Call("task", prompt="count", machine="attic"))
    scripts.add("count", [Hold(release), Say("Seven")])
    scripts.add("lead", Call("task", prompt="count", machine="attic"))
    chat = await desk.session()
    await chat.send("prompt", text="lead")
    child = await child_on(attic, chat)
    await eventually(lambda: scripts.requests["count"])
    await chat.send("pause")
    await child.until(e.Paused)
    await chat.send("resume")
    await child.until(e.Resumed)
    await attic.stop()
    await has_child(chat, is_away=True)
    await chat.send("abort")
    await eventually(chat.is_idle)
    assert "attic is away" in of(e.ToolResult, await chat.ask("more"))[0].text
    await chat.send("configure", mode="read_only")

    await attic.start()
    await eventually(child.is_idle)
    state = await child.state()
    assert (state.last_end.reason, state.mode, len(scripts.requests["count"])) == ("aborted", "read_only", 1)
    await has_child(chat, reported_to=state.ended_in)
    assert len([it for it in of(e.ChildEnded, await chat.entries()) if it.report]) == 1
    assert await chat.is_idle()

    # Two levels, of which the middle one is away.
    scripts.add("top", Call("task", prompt="middle", machine="attic"))
    scripts.add("middle", Call("task", prompt="bottom", machine="desk"))
    scripts.add("bottom", [Hold(release), Say("Late")])
    top = await desk.session()
    await top.send("prompt", text="top")
    middle = await child_on(attic, top)
    bottom = await child_on(desk, middle)
    await eventually(lambda: scripts.requests["bottom"])
    await attic.stop()
    await top.send("configure", mode="ask")
    await bottom.until(e.RightsLimited, 2)
    await top.send("abort")
    await eventually(bottom.is_idle)
    await eventually(top.is_idle)
    await desk.broker.delete(top.id)
    assert await desk.store.session(middle.id) is await desk.store.session(bottom.id) is None
    await attic.start()
    await eventually(lambda: not attic.broker.folder(middle.id).path.exists())
    assert len(scripts.requests["middle"]) == 1
    release.set()


async def test_a_child_in_a_worktree_elsewhere_gets_a_secret_for_its_project_and_is_merged(machines, scripts):
    desk, attic = await machines.brokers("desk", "attic")
    repository(attic.workspace, list="one")
    scripts.add("lead", Call("task", prompt="publish", machine="attic", worktree=True))
    use = Call("bash", command='echo "$SHOP_KEY"; printf %s "$SHOP_KEY" | wc -c | tee size', secrets=["SHOP_KEY"])
    scripts.add("publish", Call("ask", question="Which key?", secret="SHOP_KEY"), use)
    chat = await desk.session()
    await chat.send("prompt", text="lead")
    await has_status(chat, "waiting")
    [waiting] = await eventually(lambda: desk.broker.inbox.waiting(below=chat.id))
    [asked] = waiting.state.turn.questions
    await attic.broker.secret_answers.give(waiting.state.id, asked.question, VALUE, None)

    await results(chat)
    printed = of(e.ToolResult, await Session(attic, waiting.state.id).entries())[-1].text
    assert printed.split() == ["[secret:SHOP_KEY]", str(len(VALUE))]
    assert not any("greengage" in request.text for request in desk.provider.requests)
    await eventually(lambda: (it := desk.broker.secrets.find("SHOP_KEY")) and it.projects)
    assert list(desk.broker.secrets.find("SHOP_KEY").projects) == [f"attic:{attic.workspace}"]

    await attic.broker.git_actions.commit(waiting.state, CommitRequest("Publish"))
    await attic.broker.git_actions.merge(waiting.state)
    await has_child(chat, is_merged=True)
