import pytest

from broker.protocol import events as e
from broker.triggers.runs import RunLimits
from tests.support.harness import Session, of
from tests.support.provider import Call, Say
from tests.support.waiting import eventually


async def propose(chat, provider, text="Plan it", **arguments):
    provider.script(Call("schedule", action="add", prompt="Look again", **arguments), Say("Done"))
    await chat.send("prompt", text=text)
    return of(e.Question, await chat.until(e.Question))[-1]


async def test_a_reminder_is_confirmed_even_in_full_mode_and_through_a_restart(harness, planning, provider):
    chat = await harness.session()
    question = await propose(chat, provider, at="+1h", options='{"here": true}')
    assert "1h after you allow it" in question.text and not question.approval.takes_rule
    await harness.restart()
    assert not planning.views.all()
    await chat.send("answer", question=question.question, value="allow")
    await chat.until(e.TurnEnded)
    [schedule] = planning.views.all()
    planning.move(hours=1)
    await planning.runs(schedule.id, "done")
    assert [each.sender for each in of(e.UserMessage, await chat.entries())] == ["person", "schedule"]

    provider.script(Call("schedule", action="list"), Call("schedule", action="remove", id=schedule.id), Say("Gone"))
    listed, _ = of(e.ToolResult, await chat.ask("Remove it"))
    assert schedule.id in listed.text and not planning.views.all()


async def test_a_denied_schedule_is_not_made(harness, planning, provider):
    chat = await harness.session()
    question = await propose(chat, provider, cron="0 8 * * *")
    await chat.send("answer", question=question.question, value="deny", reason="Not daily")
    assert "Not daily" in of(e.ToolResult, await chat.until(e.TurnEnded))[0].text
    assert not planning.views.all()


async def test_a_run_keeps_the_mode_and_the_skills_scope_of_its_maker(harness, planning, provider):
    (harness.home / "skills/narrow").mkdir(parents=True)
    (harness.home / "skills/narrow/SKILL.md").write_text(
        "---\nname: narrow\ndescription: d\nallowed-tools: schedule\n---\nGo"
    )
    chat = await harness.session(mode="edits")
    question = await propose(chat, provider, "/narrow", cron="0 8 * * *")
    await chat.send("answer", question=question.question, value="allow")
    await chat.until(e.TurnEnded)
    [schedule] = planning.views.all()
    assert schedule.limits == RunLimits(mode="edits", allowed=(("schedule",),))
    provider.script(Call("write", path="a", content="x"), Say("Refused"))
    planning.move(hours=1)
    [run] = await planning.runs(schedule.id, "done")
    assert (await Session(harness, run.session).state()).max_mode == "edits"
    assert not (harness.workspace / "a").exists()

    provider.script(
        *(Call("schedule", action="add", prompt="x", at="+1h", **it) for it in ({"command": "ls"}, {"here": True}))
    )
    assert [each.text[:7] for each in of(e.ToolResult, await chat.ask("/narrow"))] == ["Refused"] * 2


async def test_more_rights_than_the_sessions_are_refused(harness, planning, provider):
    chat, other = await harness.session(mode="ask"), await harness.session()
    wishes = [{"mode": "full"}, {"workspace": ".."}, {"session": other.id}]
    provider.script([Call("schedule", action="add", prompt="x", at="+1h", **each) for each in wishes], Say("No"))
    assert [each.text[:7] for each in of(e.ToolResult, await chat.ask("Plan it"))] == ["Refused"] * 3


async def test_a_command_that_the_settings_deny_cannot_be_scheduled(harness, planning, provider):
    (harness.workspace / ".claude").mkdir()
    (harness.workspace / ".claude/settings.json").write_text('{"permissions": {"deny": ["Bash(touch:*)"]}}')
    chat = await harness.session()
    provider.script(Call("schedule", action="add", prompt="x", at="+1h", command="touch it"), Say("No"))
    await chat.send("prompt", text="Plan it")
    await eventually(lambda: len(provider.requests) == 2 or harness.broker.inbox.asking)
    assert not harness.broker.inbox.asking and "Bash(touch:*)" in provider.requests[1].text


async def test_the_command_of_a_sandboxed_session_runs_in_its_sandbox(harness, planning, provider):
    if problem := await harness.broker.permissions.sandbox_problem():
        pytest.skip(problem)
    chat = await harness.session(sandbox="offline")
    command = f"touch inside {harness.home}/outside; exit 1"
    question = await propose(chat, provider, at="+0s", command=command)
    assert command in question.text
    await chat.send("answer", question=question.question, value="allow")
    await chat.until(e.TurnEnded)
    await planning.runs(planning.views.all()[0].id, "skipped")
    assert (harness.workspace / "inside").exists() and not (harness.home / "outside").exists()
