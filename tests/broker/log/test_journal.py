import asyncio

import pytest

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.provider import Call


async def test_a_sender_that_is_cancelled_in_mid_commit_leaves_one_writer(harness, chat, provider):
    store, begun = harness.store, asyncio.Event()
    append = store.append

    async def announced(*arguments, **options):
        begun.set()
        await append(*arguments, **options)

    store.append = announced
    sending = asyncio.create_task(chat.send("prompt", text="go"))
    await begun.wait()
    runtime = harness.broker._sessions.runners[chat.id]
    sending.cancel()
    await asyncio.wait([sending])
    assert harness.broker._sessions.runners[chat.id] is runtime
    assert len(of(e.AssistantMessage, await chat.until(e.TurnEnded))) == len(provider.requests) == 1


@pytest.mark.parametrize("doubtful", [e.UserMessage, e.AssistantMessage, e.ToolResult, e.TurnEnded])
async def test_a_write_that_landed_without_its_confirmation_counts_once(harness, chat, provider, doubtful):
    store, tab = harness.store, await chat.tab()
    append, pending = store.append, [doubtful]

    async def unconfirmed(state, entries, **options):
        await append(state, entries, **options)
        if pending and of(doubtful, entries):
            pending.clear()
            raise StoreUnavailableError("The connection dropped.")

    store.append = unconfirmed
    provider.script(Call("bash", command="echo ran >> runs"))
    try:
        await chat.send("prompt", id="once", text="go")
    except StoreUnavailableError:
        await chat.send("prompt", id="once", text="go")
    entries = await chat.until(e.TurnEnded)
    assert [len(of(kind, entries)) for kind in (e.UserMessage, e.AssistantMessage, e.ToolResult)] == [1, 2, 1]
    assert (harness.workspace / "runs").read_text() == "ran\n" and not pending
    assert [entry.seq for entry in tab.entries] == list(range(1, len(tab.entries) + 1))


@pytest.mark.parametrize("doubtful", [e.AssistantMessage, e.ToolStarted, e.ToolResult])
async def test_it_also_counts_once_when_another_writer_is_the_first_to_find_it(harness, chat, provider, doubtful):
    store, tab = harness.store, await chat.tab()
    append, meddling = store.append, []

    async def unconfirmed(state, entries, **options):
        await append(state, entries, **options)
        if not meddling and of(doubtful, entries):
            meddling.append(asyncio.create_task(chat.send("configure", thinking="low")))
            raise StoreUnavailableError("The connection dropped.")

    store.append = unconfirmed
    provider.script(Call("write", path="a", content="b"))
    entries = await chat.ask("go")
    await meddling[0]
    assert [len(of(kind, entries)) for kind in (e.AssistantMessage, e.ToolStarted, e.ToolResult)] == [2, 1, 1]
    assert not of(e.ToolResult, entries)[0].is_error
    await tab.until(e.TurnEnded)
    assert [activity.kind for activity in of(e.Activity, tab.seen)] == ["storage", None]


async def test_an_abort_does_not_leave_the_storage_warning_standing(harness, chat):
    store, tab = harness.store, await chat.tab()
    append = store.append

    async def too_full_for_answers(state, entries, **options):
        if any(answer.whole for answer in of(e.AssistantMessage, entries)):
            raise StoreUnavailableError("The disk is full.")
        await append(state, entries, **options)

    store.append = too_full_for_answers
    await chat.send("prompt", text="go")
    await tab.until(e.Activity)
    await chat.send("abort")
    await tab.until(e.TurnEnded)
    assert of(e.Activity, tab.seen)[-1].kind is None


async def test_a_server_stops_while_a_session_pauses_after_a_failed_write(harness, chat, monkeypatch):
    monkeypatch.setattr("broker.sessions.runner.FAILURE_PAUSE_SECONDS", 3600)
    store, tab = harness.store, await chat.tab()
    append = store.append

    async def too_full_for_answers(state, entries, **options):
        if of(e.AssistantMessage, entries):
            raise ExceptionGroup("From a task group", [StoreUnavailableError("The disk is full.")])
        await append(state, entries, **options)

    store.append = too_full_for_answers
    await chat.send("prompt", text="go")
    await tab.until(e.Activity)
    runner = harness.broker._sessions.runners[chat.id]
    task = runner._tasks["work"]
    await runner.stop()
    assert task.cancelled()
