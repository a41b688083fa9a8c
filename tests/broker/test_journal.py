import asyncio

import pytest

from broker import events as e
from broker.errors import StoreUnavailable
from tests.support.harness import of
from tests.support.provider import Call


async def test_a_sender_that_is_cancelled_in_mid_commit_leaves_one_writer(harness, chat, provider):
    store, begun = harness.broker.store, asyncio.Event()
    append = store.append

    async def announced(*arguments, **options):
        begun.set()
        await append(*arguments, **options)

    store.append = announced
    sending = asyncio.create_task(chat.send("prompt", text="go"))
    await begun.wait()
    runtime = harness.broker._awake[chat.id]
    sending.cancel()
    await asyncio.wait([sending])
    assert harness.broker._awake[chat.id] is runtime
    assert len(of(e.AssistantMessage, await chat.until(e.TurnEnded))) == len(provider.requests) == 1


@pytest.mark.parametrize("doubtful", [e.UserMessage, e.AssistantMessage, e.ToolResult, e.TurnEnded])
async def test_a_write_that_landed_without_its_confirmation_counts_once(harness, chat, provider, doubtful):
    store, tab = harness.broker.store, await chat.tab()
    append, pending = store.append, [doubtful]

    async def unconfirmed(state, entries, **options):
        await append(state, entries, **options)
        if pending and of(doubtful, entries):
            pending.clear()
            raise StoreUnavailable("The connection dropped.")

    store.append = unconfirmed
    provider.script(Call("bash", command="echo ran >> runs"))
    try:
        await chat.send("prompt", id="once", text="go")
    except StoreUnavailable:
        await chat.send("prompt", id="once", text="go")
    entries = await chat.until(e.TurnEnded)
    assert [len(of(kind, entries)) for kind in (e.UserMessage, e.AssistantMessage, e.ToolResult)] == [1, 2, 1]
    assert (harness.workspace / "runs").read_text() == "ran\n" and not pending
    assert [entry.seq for entry in tab.entries] == list(range(1, len(tab.entries) + 1))
