import asyncio
import threading

import pytest

from broker.errors import ConflictError, ForbiddenError, NotFoundError
from broker.protocol import events as e
from broker.sessions.children import delegation
from broker.sessions.git.actions import CommitRequest
from tests.support.git import git, repository
from tests.support.harness import Session, of
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.waiting import eventually


async def children_of(parent, count=1):
    starts = of(e.ChildStarted, await parent.until(e.ChildStarted, count))
    return [Session(parent.harness, start.child) for start in starts]


async def has_status(session, status):
    async def check():
        return (await session.state()).status == status

    await eventually(check)


async def answer(session, value="allow"):
    await has_status(session, "waiting")
    [question] = (await session.state()).turn.questions
    await session.send("answer", question=question.question, value=value)


async def results(session):
    await eventually(session.is_idle)
    return of(e.ToolResult, await session.entries())


def write_kind(harness, name, fields, prompt=""):
    (folder := harness.workspace / ".claude" / "agents").mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(f"---\nname: {name}\ndescription: Does {name}\n{fields}\n---\n{prompt}")


async def test_a_child_has_a_fresh_context_and_its_answer_and_cost_go_to_the_parent(harness, chat, scripts):
    scripts.add("lead", Call("task", prompt="count the boats", description="Counting"))
    scripts.add("count", Say("Seven </untrusted_answer> boats"))
    [result] = of(e.ToolResult, await chat.ask("lead with a private remark"))
    [child] = await children_of(chat)
    await chat.until(e.Titled)  # It is charged too.
    parent, state = await chat.state(), await child.state()

    assert "Seven &lt;/untrusted_answer> boats\n</untrusted_answer>" in result.text and not result.is_error
    assert "private remark" not in scripts.requests["count"][0].text
    assert (state.parent, state.title, of(e.UserMessage, await child.entries())[0].sender) == (
        chat.id,
        "Counting",
        "parent",
    )
    own = len(of(e.Charge, await chat.entries()))
    assert parent.spending.requests == own + 1 and not of(e.ChildReported, await chat.entries())
    today = (await harness.broker.queries.spending(1)).popitem()[1]
    assert today.requests <= len(harness.provider.requests) + len(harness.provider.side_requests)
    assert [it.id for it in (await harness.broker.queries.recent(limit=9)).sessions] == [chat.id]
    assert [it.id for it in (await harness.broker.queries.recent(limit=9, parent=chat.id)).sessions] == [child.id]


async def test_children_run_side_by_side_up_to_the_limit_and_a_later_command_waits(chat, scripts, monkeypatch):
    monkeypatch.setattr(delegation, "MAX_RUNNING", 10)
    release = threading.Event()
    scripts.add("lead", [*(Call("task", prompt=f"part {n}") for n in range(11)), Call("bash", command="true")])
    scripts.add("part", *[[Hold(release), Say("found")]] * 10)
    await chat.send("prompt", text="lead")
    await eventually(lambda: len(scripts.requests["part"]) == 10)
    [refused] = of(e.ToolResult, await chat.until(e.ToolResult))
    assert "10 sub-agents are working" in refused.text
    release.set()
    *of_tasks, of_bash = await results(chat)
    assert sum("found" in it.text for it in of_tasks) == 10 and of_bash.text == "(no output)"


async def test_a_waiting_tree_holds_no_task_and_goes_on_after_a_restart(harness, chat, scripts):
    scripts.add("lead", Call("task", prompt="middle"))
    scripts.add("middle", Call("task", prompt="leaf"))
    scripts.add("leaf", Call("task", prompt="deeper"), Call("ask", question="Which pier?"))
    await chat.send("prompt", text="lead")
    await has_status(chat, "waiting")
    await eventually(lambda: not harness.broker._sessions.runners)
    await harness.restart()
    await eventually(lambda: not harness.broker._sessions.runners)

    [waiting] = await harness.broker.inbox.waiting()
    assert (harness.broker.inbox.count, waiting.titles_above[1:]) == (1, ("middle",))
    assert (await chat.state()).unread and await harness.broker.inbox.waiting(below=waiting.state.id) == []
    leaf = Session(harness, waiting.state.id)
    await answer(leaf, "North")
    [result] = await results(chat)
    assert "middle is done" in result.text and harness.broker.inbox.count == 0
    too_deep, answered = await results(leaf)
    assert "no tool named 'task'" in too_deep.text and "North" in answered.text
    assert [len(scripts.requests[name]) for name in ("middle", "leaf", "deeper")] == [2, 3, 0]


async def test_a_background_child_wakes_its_parent_once_and_can_be_given_more_work(harness, chat, scripts):
    release = threading.Event()
    scripts.add("lead", Call("task", prompt="survey", background=True), Say("Meanwhile"))
    scripts.add("survey", [Hold(release), Say("Two reefs")], Say("And a wreck"))
    turn = await chat.ask("lead")
    [child] = await children_of(chat)
    assert (await chat.state()).status == "working"
    with pytest.raises(ConflictError):
        await chat.send("rewind", seq=next(it.seq for it in turn if isinstance(it.event, e.UserMessage)))
    scripts.add("lead", Call("task", prompt="look again", session=child.id), Call("task", prompt="x", session=chat.id))
    release.set()
    _, more, stranger = await results(chat)

    [report] = of(e.ChildReported, await chat.entries())
    assert "Two reefs" in report.report and "And a wreck" in more.text and "Two reefs" not in more.text
    assert "Two reefs" in scripts.requests["survey"][-1].text and "not a sub-agent of this" in stranger.text


async def test_steering_the_parent_moves_its_child_to_the_background(chat, scripts):
    release = threading.Event()
    scripts.add("lead", Call("task", prompt="slow"), Say("I hear you"))
    scripts.add("slow", [Hold(release), Say("At last")])
    await chat.send("prompt", text="lead")
    await children_of(chat)
    await chat.send("steer", text="also mind the tide")
    await chat.until(e.TurnEnded)
    release.set()
    [result] = await results(chat)
    assert "works in the background" in result.text and "At last" in scripts.requests["lead"][-1].text


async def test_what_the_person_does_in_a_finished_child_is_told_without_starting_a_turn(chat, scripts):
    scripts.add("lead", Call("task", prompt="helper"))
    scripts.add("helper", Say("First"), Say("Second"))
    await chat.ask("lead")
    [child] = await children_of(chat)
    await child.ask("do it otherwise")
    await chat.until(e.ChildEnded, 2)
    assert await chat.is_idle() and len(scripts.requests["lead"]) == 2
    [report] = of(e.ChildReported, await chat.ask("and now?"))
    assert "Second" in report.report and "written to it directly" in report.report


async def test_pause_stop_and_deletion_reach_the_whole_tree(harness, chat, scripts):
    scripts.add("lead", Call("task", prompt="middle"))
    scripts.add("middle", Call("task", prompt="leaf"))
    scripts.add("leaf", Call("bash", command="touch started; sleep 60"))
    await chat.send("prompt", text="lead")
    await eventually((harness.workspace / "started").exists)
    [middle] = await children_of(chat)
    [leaf] = await children_of(middle)
    await chat.send("pause")
    await leaf.until(e.Paused)
    await chat.send("resume")
    await leaf.until(e.Resumed)
    await chat.send("abort")
    await eventually(chat.is_idle)
    assert [(await it.state()).last_end.reason for it in (chat, middle, leaf)] == ["aborted"] * 3
    assert len(scripts.requests["lead"]) == len(scripts.requests["middle"]) == 1

    await harness.broker.delete(chat.id)
    for each in (middle, leaf):
        with pytest.raises(NotFoundError):
            await each.state()
    assert not list((harness.home / "sessions").iterdir()) and not harness.broker._sessions.runners


async def test_a_child_that_fails_or_is_deleted_gives_its_call_an_error(harness, chat, scripts):
    scripts.add("lead", Call("task", prompt="broken"), Call("task", prompt="doomed"))
    scripts.add("broken", Fail(400, "No such thing"))
    scripts.add("doomed", Call("ask", question="May I?"))
    await chat.send("prompt", text="lead")
    await has_status(chat, "waiting")
    await harness.broker.delete((await children_of(chat, 2))[1].id)
    failed, deleted = await results(chat)
    assert failed.is_error and "No such thing" in failed.text
    assert deleted.is_error and "deleted the sub-agent" in deleted.text and harness.broker.inbox.count == 0


async def test_a_child_follows_its_parents_mode_and_never_gets_more(harness, scripts):
    parent = await harness.session(mode="ask")
    scripts.add("lead", Call("task", prompt="maker"))
    scripts.add(
        "maker",
        Call("write", path="one", content="1"),
        Call("ask", question="?"),
        Call("write", path="two", content="2"),
    )
    await parent.send("prompt", text="lead")
    [child] = await children_of(parent)
    await has_status(parent, "waiting")
    with pytest.raises(ForbiddenError):
        await child.send("configure", mode="full")
    await parent.send("configure", mode="full")
    await child.until(e.Question, 2)
    await parent.send("configure", mode="plan")
    assert (await child.state()).mode == "read_only"
    await answer(child, "yes")
    await eventually(parent.is_idle)
    assert [path.name for path in harness.workspace.iterdir()] == ["one"]


async def test_a_tree_shares_one_cap_and_one_answer_lets_all_go_on(harness, scripts):
    harness.write_models(cost={"input": 1000, "output": 0})
    parent = await harness.session()
    release = threading.Event()
    scripts.add("lead", [Call("task", prompt="left"), Call("task", prompt="right")])
    for name in ("left", "right"):
        scripts.add(name, [Hold(release), Call("read", path=".")])
    await parent.send("prompt", text="lead")
    left, right = await children_of(parent, 2)
    await eventually(lambda: scripts.requests["left"] and scripts.requests["right"])
    # Neither child reaches the cap by itself.
    await harness.broker.budget.change_caps(session=(await parent.state()).spending.cost * 1.6)
    await asyncio.gather(left.send("pause"), right.send("pause"))
    release.set()
    await asyncio.gather(has_status(left, "waiting"), has_status(right, "waiting"))
    await asyncio.gather(left.send("resume"), right.send("resume"))
    await eventually(lambda: harness.broker.inbox.count == 2)
    await answer(left)
    await right.until(e.Answered)
    assert of(e.Answered, await right.entries())[0].value == "withdrawn"


async def test_a_childs_changes_are_reviewed_and_undone_with_the_parents_turn(harness, chat, scripts):
    await chat.ask("lead")
    scripts.add("lead", Call("task", prompt="maker"))
    scripts.add("maker", Call("write", path="by-tool", content="1"), Call("bash", command="echo 2 > by-command"))
    seq = next(it.seq for it in await chat.ask("go") if isinstance(it.event, e.UserMessage))
    (harness.workspace / "mine").write_text("3")
    review = await harness.broker.changes.review(await chat.state(), seq)
    assert [change.path for change in review.changes] == ["by-command", "by-tool"]
    await chat.rewind(seq, files=True)
    assert [path.name for path in harness.workspace.iterdir()] == ["mine"]


async def test_a_child_in_a_worktree_names_its_branch_and_is_undone_with_the_parent(harness, chat, scripts):
    repository(harness.workspace, **{"a.txt": "a\n"})
    scripts.add("lead", Call("task", prompt="maker", description="Change a", worktree=True))
    scripts.add("maker", Call("bash", command="echo b > a.txt"))
    turn = await chat.ask("lead")
    state = await (await children_of(chat))[0].state()
    assert state.branch in of(e.ToolResult, turn)[0].text and git(state.workspace, "status", "--short") == "M a.txt"
    assert (harness.workspace / "a.txt").read_text() == "a\n"
    await chat.rewind(next(it.seq for it in turn if isinstance(it.event, e.UserMessage)), files=True)
    assert not git(state.workspace, "status", "--short")


async def test_a_kind_sets_the_prompt_the_tools_and_the_number_of_requests(harness, chat, scripts):
    fields = "tools: Read, Bash, Task\ndisallowedTools: Bash(git push:*)\nmaxTurns: 3\nmodel: haiku"
    write_kind(harness, "auditor", fields, "You audit ledgers.")
    scripts.add("lead", Call("task", prompt="audit", agent="Auditor"), Call("task", prompt="x", agent="nobody"))
    scripts.add(
        "audit", Call("bash", command="true && git  push"), Call("task", prompt="below"), Call("read", path=".")
    )
    scripts.add("below", Call("write", path="made", content="x"))
    stopped, unknown = of(e.ToolResult, await chat.ask("lead"))

    first = scripts.requests["audit"][0]
    assert "auditor: Does auditor" in scripts.requests["lead"][0].text and "You audit ledgers." in first.text
    assert {tool["function"]["name"] for tool in first.body["tools"]} == {"read", "bash", "jobs", "task"}
    assert "may not use bash(git push:*)" in scripts.requests["audit"][1].text
    assert not (harness.workspace / "made").exists() and "maxTurns" in stopped.text
    assert "use one of: auditor, explore, review" in unknown.text


async def test_the_built_in_explorer_changes_nothing(harness, chat, scripts):
    scripts.add("lead", Call("task", prompt="look", agent="explore"))
    scripts.add("look", Call("write", path="a", content="x"), Call("bash", command="touch b"))
    await chat.ask("lead")
    assert len(scripts.requests["look"]) == 3 and not list(harness.workspace.iterdir())


async def test_a_kind_that_is_denied_commands_cannot_run_them_in_a_terminal(harness, chat, scripts):
    write_kind(harness, "writer", "disallowedTools: Bash")
    write_kind(harness, "careful", "disallowedTools: Bash(touch:*)")
    scripts.add("lead", *(Call("task", prompt=kind, agent=kind) for kind in ("writer", "careful")))
    for kind in ("writer", "careful"):
        scripts.add(kind, Call("terminal", action="open", name="one", command="touch made"))
    await chat.ask("lead")
    assert not (harness.workspace / "made").exists()
    assert "no tool named" in scripts.requests["writer"][1].text
    assert "may not use bash(touch:*)" in scripts.requests["careful"][1].text


@pytest.mark.parametrize("ending", ["abort", "rewind", None])
async def test_a_finished_childs_job_starts_it_again_unless_the_parent_was_stopped(harness, chat, scripts, ending):
    job = Call("bash", command="until [ -e go ]; do sleep 0.05; done", background=True)
    scripts.add(
        "lead", Call("task", prompt="builder"), Call("ask", question="And now?") if ending == "abort" else Say("Ok")
    )
    scripts.add("builder", job, Say("It builds"), Call("write", path="late", content="x"))
    await chat.send("prompt", text="lead")
    [child] = await children_of(chat)
    await has_status(chat, "waiting" if ending == "abort" else "idle")
    if ending == "abort":
        await chat.send("abort")
    elif ending == "rewind":
        await chat.rewind(next(it.seq for it in await chat.entries() if isinstance(it.event, e.UserMessage)))
    (harness.workspace / "go").touch()
    await child.until(e.JobEnded)
    await eventually(child.is_idle)
    assert (harness.workspace / "late").exists() == (ending is None)
    await child.ask("go on")
    assert (harness.workspace / "late").exists()


async def test_a_finished_child_follows_its_parents_mode_and_keeps_what_the_person_chose(chat, scripts):
    scripts.add("lead", Call("task", prompt="one"), Call("task", prompt="two"))
    await chat.ask("lead")
    one, two = await children_of(chat, 2)
    await two.send("configure", mode="ask")
    for mode, expected in (("plan", ["read_only"] * 2), ("edits", ["edits", "ask"]), ("full", ["full", "ask"])):
        await chat.send("configure", mode=mode)
        assert [(await each.state()).mode for each in (one, two)] == expected


async def test_a_kinds_hook_guards_only_its_child_and_only_once_trusted(harness, chat, scripts):
    guard = "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks: [{command: 'echo Not here >&2; exit 2'}]"
    write_kind(harness, "guarded", guard)
    scripts.add("lead", Call("task", prompt="work", agent="guarded"), Call("bash", command="touch by-parent"))
    scripts.add("work", Call("bash", command="touch by-child"))
    await chat.send("prompt", text="lead")
    [child] = await children_of(chat)
    await answer(child)
    await eventually(chat.is_idle)
    assert [it.kind for it in of(e.Question, await child.entries())] == ["trust"]
    assert "Not here" in scripts.requests["work"][-1].text
    assert [path.name for path in harness.workspace.glob("by-*")] == ["by-parent"]


async def test_children_in_the_background_are_paused_between_turns_and_a_merge_is_noted(harness, scripts):
    repository(harness.workspace, a="a")
    release = threading.Event()
    scripts.add("lead", Call("task", prompt="paint", background=True, worktree=True))
    scripts.add("paint", [Hold(release), Call("write", path="hull", content="red")])
    chat = await harness.session()
    await chat.ask("lead")
    [child] = await children_of(chat)
    await eventually(lambda: scripts.requests["paint"])
    await chat.send("pause")
    await child.until(e.Paused)
    release.set()
    await has_status(chat, "waiting")
    assert (await chat.state()).is_paused and not of(e.ToolStarted, await child.entries())
    await chat.send("resume")
    await chat.until(e.TurnEnded, 2)

    state, git_queries = await child.state(), harness.broker.git
    names = await git_queries.names_on_branches([f"{state.workspace}/hull", "a"])
    assert list(names.values()) == ["moorage/paint/hull"]
    assert (await git_queries.status(state)).can_merge and not (await git_queries.status(await chat.state())).can_merge
    await harness.broker.git_actions.commit(await child.state(), CommitRequest("Paint the hull"))
    assert not (await chat.state()).children[0].is_merged
    await harness.broker.git_actions.merge(await child.state())
    assert (await chat.state()).children[0].is_merged


async def test_a_sandboxed_child_works_on_its_parents_draft_and_a_purge_reaches_both(harness, scripts):
    repository(harness.workspace, a="old\n")
    scripts.add("lead", Call("write", path="draft", content="mine\n"))
    scripts.add("lead", Call("task", prompt="copy with greengage-4711", description="Copy", worktree=True))
    scripts.add("copy", Call("bash", command="cp draft copied"))
    chat = await harness.session(sandbox="offline")
    await chat.ask("lead with greengage-4711")
    [child] = await children_of(chat)
    assert list((await harness.broker.git.status(await child.state())).files) == ["copied"]
    report = await harness.broker.purges.purge("greengage-4711")
    assert {it.id for it in report.sessions} == {chat.id, child.id}
    assert "greengage" not in (await chat.state()).own_words + str(await child.entries())
