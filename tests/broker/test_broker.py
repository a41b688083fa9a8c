import asyncio
import os
import threading
from datetime import timedelta

import psutil
import pytest

from broker.errors import ConflictError, NotFoundError, RequestError, StoreUnavailableError
from broker.protocol import events as e
from broker.sessions import retention
from tests.support.harness import of
from tests.support.provider import Call, Hold, Say
from tests.support.waiting import eventually


def is_running(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_a_turn_is_numbered_from_one_without_gaps(chat):
    await chat.ask("hello")
    entries = await chat.entries()
    assert [entry.seq for entry in entries] == list(range(1, len(entries) + 1))
    assert [entry.event.type for entry in entries][:5] == [
        "session_created",
        "turn_started",
        "user_message",
        "prefix_set",
        "assistant_message",
    ]


async def test_many_sessions_work_at_once(harness, provider):
    release = threading.Event()
    provider.otherwise = lambda request: [Say("begun"), Hold(release)]
    sessions = [await harness.session() for _ in range(8)]
    turns = asyncio.gather(*(session.ask("go") for session in sessions))
    await eventually(lambda: len(provider.requests) == 8)
    release.set()
    assert [of(e.TurnEnded, turn)[0].reason for turn in await turns] == ["done"] * 8


async def test_an_idle_session_holds_no_task_and_no_memory(harness, chat):
    await chat.tab()
    await chat.ask("hello")
    await eventually(lambda: not harness.broker._sessions.runners)
    assert not [task for task in asyncio.all_tasks() if chat.id in task.get_name()]


async def test_a_repeated_command_acts_once_even_at_the_same_time_and_after_a_restart(harness, chat):
    await asyncio.gather(*(chat.send("prompt", id="same", text="once") for _ in range(5)))
    await chat.until(e.TurnEnded)
    await harness.restart()
    await chat.send("prompt", id="same", text="once")
    await chat.ask("next")
    assert [message.text for message in of(e.UserMessage, await chat.entries())] == ["once", "next"]


async def test_an_abort_that_found_nothing_to_do_does_not_strike_when_repeated(chat, provider):
    release = threading.Event()
    provider.script([Hold(release), Say("whole")])
    await chat.send("abort", id="early")
    await chat.send("prompt", text="go")
    await chat.send("abort", id="early")
    release.set()
    assert of(e.TurnEnded, await chat.until(e.TurnEnded))[0].reason == "done"


@pytest.mark.parametrize("fields", [{"workspace": "missing"}, {"workspace": "a\0b"}, {"model": "no/such"}])
async def test_a_session_needs_a_real_workspace_and_model(harness, fields):
    with pytest.raises(RequestError):
        await harness.session(**fields)
    assert (await harness.store.sessions(limit=5)).sessions == []


@pytest.mark.parametrize("id", ["unknown", "../..", "\0", "é"])
async def test_an_unknown_session_is_not_found(harness, id):
    await harness.start()
    with pytest.raises(NotFoundError):
        await harness.broker.state(id)
    with pytest.raises(NotFoundError):
        await harness.broker.delete(id)
    assert not harness.broker._sessions._loading


async def test_the_model_and_the_thinking_level_are_kept(harness, chat, provider):
    await chat.send("configure", model="anthropic-messages/m", thinking="high")
    await harness.restart()
    await chat.ask("hello")
    state = await chat.state()
    assert (state.model, state.thinking, provider.requests[0].api) == (
        "anthropic-messages/m",
        "high",
        "anthropic-messages",
    )


async def test_an_empty_message_is_refused(chat):
    with pytest.raises(RequestError, match="empty"):
        await chat.send("prompt", text=" \n")


async def test_retry_needs_a_turn_that_went_wrong(chat):
    await chat.ask("hello")
    with pytest.raises(ConflictError):
        await chat.send("retry")


async def test_deleting_ends_commands_and_jobs_and_removes_the_files(harness, chat, provider):
    provider.script(
        Call("bash", command="echo $$ > job; sleep 300", background=True),
        Call("bash", command="setsid sh -c 'echo $$ > leftover; sleep 300' &"),
        Call("bash", command="echo $$ > foreground; sleep 300"),
    )
    tab = await chat.tab()
    await chat.send("prompt", text="go")
    pids = [harness.workspace / name for name in ("job", "leftover", "foreground")]
    await eventually(lambda: all(pid.exists() and pid.read_text() for pid in pids))
    await harness.broker.delete(chat.id)
    assert not any(map(is_running, pids))
    assert not harness.broker.folder(chat.id).path.exists()
    assert await tab.until(e.SessionDeleted) == [e.SessionDeleted(id=chat.id)]
    with pytest.raises(NotFoundError):
        await chat.send("prompt", text="anyone there?")


async def test_a_stop_lets_a_deletion_finish(harness, chat):
    await chat.send("shell", command="trap ': > asked' TERM; touch began; while :; do sleep 1 & wait; done")
    await eventually((harness.workspace / "began").exists)
    deleting = asyncio.create_task(harness.broker.delete(chat.id))
    await eventually((harness.workspace / "asked").exists)
    deleting.cancel()  # as the server does with a request that outlasts its grace
    assert await harness.stop() == []
    await harness.start()
    assert await harness.store.session(chat.id) is None and not harness.broker.folder(chat.id).path.exists()


async def test_a_turn_goes_on_when_its_session_could_not_be_deleted(harness, chat, provider):
    async def full(session, **_):
        raise StoreUnavailableError("The disk is full.")

    harness.store.delete = full
    provider.script([Say("So far"), Hold(threading.Event())])
    tab = await chat.tab()
    await chat.send("prompt", text="go")
    await tab.until(e.Delta)
    with pytest.raises(StoreUnavailableError):
        await harness.broker.delete(chat.id)
    assert await tab.until(e.TurnEnded) == [e.TurnEnded(reason="done")]


async def test_stopping_says_what_still_runs(harness, chat, provider):
    leaves_one = "sh -c 'touch left; sleep 302; :' & until [ -e left ]; do sleep .01; done"
    provider.script(Call("bash", command="sleep 300", background=True), Call("bash", command=leaves_one))
    provider.script(Call("bash", command="touch began; sleep 301"))
    await chat.send("prompt", text="go")
    await eventually((harness.workspace / "began").exists)
    commands = sorted(each.command for each in await harness.stop())
    assert commands == ["sh -c touch left; sleep 302; :", "sleep 300", "touch began; sleep 301"]
    await harness.start()


async def test_only_old_archived_sessions_are_deleted_and_only_on_request(harness):
    archived, kept = await harness.session(), await harness.session()
    await harness.broker.update(archived.id, archived=True)
    for days in (None, 1):
        harness.options["retention_days"] = days
        await harness.restart()
        await kept.ask("meanwhile")
        assert await harness.store.session(archived.id)
    harness.options["retention_days"] = 1e-9
    await harness.restart()
    async with asyncio.timeout(30):
        while await harness.store.session(archived.id):
            await asyncio.sleep(0.01)
    assert await harness.store.session(kept.id)


async def test_a_session_that_is_revived_during_the_sweep_stays(harness, chat):
    broker, swept = harness.broker, asyncio.Event()
    await broker.update(chat.id, archived=True)

    async def revive_and_delete(id, condition):
        await chat.send("prompt", text="I still need this")
        await broker.delete(id, condition)
        swept.set()

    sweep = asyncio.create_task(retention.sweep(harness.store, timedelta(0), revive_and_delete))
    await eventually(swept.is_set)
    sweep.cancel()
    assert of(e.TurnEnded, await chat.until(e.TurnEnded))[0].reason == "done"


async def test_an_archived_session_shows_again_when_it_asks(harness, chat, provider):
    release = threading.Event()
    provider.script([Hold(release), Call("ask", question="Tea?")])
    await chat.send("prompt", text="go")
    await eventually(lambda: provider.requests)
    assert (await harness.broker.update(chat.id, archived=True)).archived
    release.set()
    await chat.until(e.Question)
    assert not (await harness.store.session(chat.id)).archived


async def test_keys_and_the_token_stay_out_of_commands(harness, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "provider-key-value")
    monkeypatch.setenv("COPY_OF_IT", "Bearer the-token-value")
    harness.options["secrets"] = ("the-token-value",)
    provider.script(Call("bash", command="env"))
    [result] = of(e.ToolResult, await (await harness.session()).ask("go"))
    assert os.environ["PATH"] in result.text
    assert "provider-key-value" not in result.text and "the-token-value" not in result.text
