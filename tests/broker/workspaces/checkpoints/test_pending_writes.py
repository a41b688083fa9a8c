"""Writes that an abort or a stopping server interrupts. tests/crash/test_write.py has the kills."""

import asyncio
import errno
import threading

import pytest

from broker.errors import StoreUnavailableError
from broker.protocol import events as e
from broker.store.checkpoint_store import CheckpointStore
from tests.support.harness import of
from tests.support.undo import bash, changed, previewed, reviewed, rewind, texts, turn, write
from tests.support.waiting import eventually
from tests.support.workspaces import fill
from tools.files import changing


@pytest.mark.parametrize("is_made", [False, True])
@pytest.mark.parametrize("by", ["abort", "restart"])
async def test_an_interrupted_write_counts_once_if_it_was_made(harness, chat, provider, monkeypatch, by, is_made):
    replace, reached = changing._replace, asyncio.Event()

    async def hang(*arguments):
        if is_made:
            await replace(*arguments)
        reached.set()
        await asyncio.Future()

    first = await turn(chat, write("tea", "green"))
    await harness.checkpoints.before_writer(await chat.state(), "job", "watcher")
    monkeypatch.setattr(changing, "_replace", hang)
    provider.script(write("tea", "black"))
    await chat.send("prompt", text="work")
    await reached.wait()
    await (chat.send("abort") if by == "abort" else harness.restart())
    await chat.until(e.TurnEnded, 2)

    assert await changed(chat, await chat.latest(e.UserMessage)) == ({"tea": "modified"} if is_made else {})
    recorded = await harness.checkpoints.changes(await chat.state())
    assert [change.kind for change in recorded] == ["tool", "tool"] + ["failed"] * (not is_made)
    assert await harness.store.checkpoints.pending_writes() == []
    await rewind(chat, first)
    assert texts(harness.workspace) == {}


async def test_a_write_that_hangs_does_not_land_after_an_abort(harness, chat, provider, monkeypatch):
    replace, reached, go_on, ended = changing.replace, threading.Event(), threading.Event(), threading.Event()

    def hang(*arguments):
        reached.set()
        go_on.wait(60)
        try:
            replace(*arguments)
        finally:
            ended.set()

    monkeypatch.setattr(changing, "replace", hang)
    monkeypatch.setattr(changing, "STOP_SECONDS", 0)
    provider.script(write("tea"))
    await chat.send("prompt", text="work")
    assert await asyncio.to_thread(reached.wait, 60)
    await chat.send("abort")
    await chat.until(e.TurnEnded)
    go_on.set()
    assert await asyncio.to_thread(ended.wait, 60)
    assert texts(harness.workspace) == await changed(chat, await chat.latest(e.UserMessage)) == {}


async def test_a_write_that_fails_after_its_rename_can_be_undone(harness, chat, provider, monkeypatch):
    replace = changing.replace

    def fail_late(*arguments):
        replace(*arguments)
        raise OSError(errno.EIO, "Input/output error")

    fill(harness.workspace, {"tea": b"green"})
    monkeypatch.setattr(changing, "replace", fail_late)
    provider.script(write("tea", "black"))
    assert of(e.ToolResult, await chat.ask("work"))[0].is_error
    seq = await chat.latest(e.UserMessage)
    assert await changed(chat, seq) == {"tea": "modified"}
    await rewind(chat, seq)
    assert texts(harness.workspace) == {"tea": "green"}


async def test_the_changes_say_why_a_write_cannot_be_settled(harness, chat, provider, monkeypatch):
    def refuse(*_):
        raise StoreUnavailableError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(CheckpointStore, "end_write", refuse)
        provider.script(write("tea"))
        await chat.send("prompt", text="work")
        await eventually(lambda: harness.checkpoints.tracker.store_problem)
        with pytest.raises(StoreUnavailableError, match="The disk is full"):
            await harness.checkpoints.changes(await chat.state())
    await chat.until(e.TurnEnded)
    assert await changed(chat) == {"tea": "added"}


async def test_a_write_that_the_person_took_back_by_hand_stays_in_its_turn(harness, chat):
    first = await turn(chat, bash("printf green > tea"))
    second = await turn(chat, write("tea", "black"))
    fill(harness.workspace, {"tea": b"green"})
    await harness.restart()
    assert [(change.kind, change.is_undone) for change in (await reviewed(chat, second)).changes] == [
        ("modified", True)
    ]
    assert await previewed(chat, first) == {"tea": ("conflict", False)}
