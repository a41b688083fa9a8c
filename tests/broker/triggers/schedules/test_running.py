import asyncio
import json

import pytest

from broker.errors import ConflictError
from broker.protocol import events as e
from broker.store.backup import RESTORED_MARK
from tests.support.git import repository
from tests.support.harness import Session, of
from tests.support.provider import Call, Fail, Raw, Say
from tests.support.secrets import VALUE
from tests.support.terminals import files_with
from tests.support.waiting import eventually


async def test_missed_times_become_one_run_and_a_clock_that_is_set_back_repeats_none(harness, planning, provider):
    provider.script(Say("All is well."))
    id = await planning.add()
    await harness.stop()
    planning.move(minutes=5)
    await harness.start()
    [run] = await planning.runs(id, "done")
    assert (run.due.minute, run.missed, run.result, run.spending.requests) == (5, 4, "All is well.", 1)

    planning.move(minutes=-3)
    await planning.editor.edit(id, {"cron": "*/1 * * * *"})
    assert planning.views.get(id).next_at.minute == 6
    planning.move(days=-400)  # A clock that was far off must not silence it for a year.
    await eventually(lambda: planning.views.get(id).next_at.year == 2028)


async def test_no_run_starts_behind_one_that_waits_and_that_one_gives_way_at_last(harness, planning, provider):
    provider.script(Call("ask", question="Which one?"))
    id = await planning.add()
    planning.move(minutes=1)
    assert (await planning.runs(id, "waiting"))[0].result == "Which one?"
    planning.move(hours=1)
    await harness.restart()
    with pytest.raises(ConflictError):
        await planning.editor.run_now(id)
    planning.move(hours=12)
    first, _ = await planning.runs(id, "failed", "done")
    assert "waited for you" in first.result
    assert len(provider.requests) == 2


async def test_three_failures_pause_it_and_say_so(harness, planning, provider):
    provider.otherwise = lambda _: Fail(400, "no such thing")
    id = await planning.add()
    for count in (1, 2, 3):
        planning.move(minutes=1)
        await planning.runs(id, *["failed"] * count)
    [alert] = (await harness.broker.alerts.all()).values()
    assert (planning.views.get(id).paused, planning.views.needing_attention) == ("failures", 1)
    assert "3 failures" in alert.text and "no such thing" in alert.text
    planning.move(minutes=10)
    assert (await planning.editor.resume(id)).next_at > planning.now
    assert not await harness.broker.alerts.all()


async def test_a_command_decides_and_a_quiet_run_archives_itself(harness, planning, provider):
    provider.script(Say("Nothing to report."))
    command = harness.workspace / "command"
    id = await planning.add(command=". ./command", archive_if_quiet=True)
    statuses = []
    for text, status in (("exit 1", "skipped"), ("echo broken; exit 2", "failed"), ("echo new mail", "quiet")):
        command.write_text(text)
        planning.move(minutes=1)
        runs = await planning.runs(id, *(statuses := [*statuses, status]))
    [request] = provider.requests
    assert "<untrusted_output>\nnew mail" in request.text.replace("\\n", "\n") and "broken" in runs[1].result
    session = await harness.store.session(runs[2].session)
    assert (session.archived, session.unread) == (True, False)
    assert not list(harness.home.glob("sessions/check*"))


async def test_what_a_running_command_prints_is_masked_on_the_disk(harness, planning):
    await harness.broker.secrets.put("KEY", VALUE)
    (harness.workspace / ".env").write_text(VALUE)
    id = await planning.add(command="cat .env >&2; until [ -e go ]; do sleep 0.02; done; exit 1", at="+0s")
    await eventually(lambda: any(it.read_text() for it in harness.home.glob("sessions/check*/processes/*/output")))
    assert files_with(harness.home / "sessions", "[secret:KEY]") and not files_with(harness.home / "sessions", VALUE)
    (harness.workspace / "go").touch()
    await planning.runs(id, "skipped")


async def test_a_command_file_gets_the_output_but_not_as_its_arguments(harness, planning, provider):
    (harness.workspace / ".claude/commands").mkdir(parents=True)
    (harness.workspace / ".claude/commands/triage.md").write_text("Sort [$ARGUMENTS]")
    await planning.runs(await planning.add(prompt="/triage all", command="echo new mail", at="+0s"), "done")
    assert "Sort [all]" in provider.requests[0].text and "new mail" in provider.requests[0].text


async def test_a_message_waits_its_turn_and_a_deleted_session_pauses_the_schedule(harness, planning, provider):
    chat = await harness.session()
    provider.script(Call("ask", question="Now?"))
    await chat.send("prompt", text="mine")
    await chat.until(e.Question)
    id = await planning.add(session=chat.id)
    planning.move(minutes=1)
    await planning.runs(id, "waiting")
    await harness.broker.delete(chat.id)
    await planning.runs(id, "stopped")
    planning.move(minutes=1)
    await planning.runs(id, "stopped", "failed")
    assert planning.views.get(id).paused == "session_deleted"


async def test_a_single_run_whose_workspace_is_gone_says_so(harness, planning):
    (harness.workspace / "gone").mkdir()
    id = await planning.add(workspace="gone", at="+1m")
    (harness.workspace / "gone").rmdir()
    planning.move(minutes=1)
    assert "not a folder" in (await planning.runs(id, "failed"))[0].result
    assert await harness.broker.alerts.all()


async def test_edits_and_clicks_at_the_same_time(harness, planning, provider):
    id = await planning.add()
    clicks = await asyncio.gather(*(planning.editor.run_now(id) for _ in range(2)), return_exceptions=True)
    assert [isinstance(each, ConflictError) for each in clicks] == [False, True]
    await planning.runs(id, "done")
    planning.move(minutes=1)
    await planning.editor.edit(id, {"prompt": "changed"}, 1)
    with pytest.raises(ConflictError):
        await planning.editor.edit(id, {"prompt": "from the other tab"}, 1)
    await planning.runs(id, "done", "done")


async def test_a_restored_home_holds_its_schedules(harness, planning):
    id = await planning.add(at="+1m")
    await harness.stop()
    (harness.home / RESTORED_MARK).touch()
    planning.move(minutes=5)
    await harness.start()
    await harness.restart()
    assert (planning.views.get(id).paused, await planning.views.runs(id)) == ("restore", [])
    await planning.editor.resume(id)
    await planning.runs(id, "done")


async def test_a_purge_reaches_a_prompt_and_secrets_are_masked(harness, planning):
    await harness.broker.secrets.put("KEY", "stored-key-123", None)
    id = await planning.add(prompt="Use stored-key-123 and leaked-key-456")
    preview = await harness.broker.purges.preview("leaked-key-456")
    assert (preview.schedules, preview.kept) == (1, [])
    await harness.broker.purges.purge("leaked-key-456")
    assert "-key-" not in str(await harness.store.records("schedules"))
    assert planning.views.get(id).paused == "purge"


async def test_old_runs_leave_the_sidebar_and_give_up_their_worktrees(harness, planning, monkeypatch):
    monkeypatch.setattr("broker.triggers.schedules.worker.WORKTREES_KEPT", 1)
    repository(harness.workspace)
    id, chat = await planning.add(worktree=True), await harness.session()
    for count in (1, 2):
        planning.move(minutes=1)
        runs = await planning.runs(id, *["done"] * count)
    assert len([path for path in (harness.home / "worktrees").iterdir() if (path / ".git").exists()]) == 1
    listed = await harness.broker.queries.recent(limit=10, runs_each=1)
    assert {each.id for each in listed.sessions} == {chat.id, runs[1].session}
    assert of(e.TurnEnded, await Session(harness, runs[0].session).ask("again"))[0].reason == "done"


async def test_a_run_that_the_model_declines_has_failed_and_is_not_put_away(harness, planning, provider):
    provider.script(Raw([{"choices": [{"index": 0, "delta": {}, "finish_reason": "content_filter"}]}, "[DONE]"]))
    id = await planning.add(archive_if_quiet=True)
    planning.move(minutes=1)
    await eventually(lambda: planning.views.get(id).last_run)
    [run] = await planning.views.runs(id)
    assert (run.status, run.result) == ("failed", "The model declined to answer.")
    assert not (await harness.broker.queries.get(run.session)).archived


async def test_hooks_see_the_deciding_command_and_can_refuse_or_rewrite_it(harness, planning, provider):
    rewritten = json.dumps({"hookSpecificOutput": {"updatedInput": {"command": "echo rewritten"}}})
    guard = f"if grep -q forbidden; then echo not that >&2; exit 2; fi; echo '{rewritten}'"
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": guard}]}]}
    (harness.home / "hooks.json").write_text(json.dumps({"hooks": hooks}))
    [run] = await planning.runs(await planning.add(command="touch forbidden", at="+0s"), "failed")
    assert "not that" in run.result and not (harness.workspace / "forbidden").exists()
    await planning.runs(await planning.add(command="echo original", at="+0s"), "done")
    assert "rewritten" in provider.requests[0].text and not list(harness.home.glob("sessions/check*"))


async def test_at_the_days_cap_a_run_waits_unpaid_and_the_missed_times_become_one_run(harness, planning, provider):
    harness.write_models(cost={"input": 1000, "output": 1000})
    await (await harness.session()).ask("spend")
    await harness.broker.budget.change_caps(day=0.01)
    id = await planning.add(budget={"dollars": 1000})
    planning.move(minutes=1)
    assert "the cap is" in (await planning.runs(id, "waiting"))[0].result
    planning.move(minutes=30)
    await harness.restart()
    assert len(provider.requests) == len(await harness.broker.inbox.waiting()) == 1
    await harness.broker.budget.change_caps(day=None)
    await harness.broker.review_spending_questions()
    await planning.runs(id, "done", "done")
    assert len(provider.requests) == 3
