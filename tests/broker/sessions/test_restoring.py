"""A home that comes back from a backup, or from a power cut, repeats nothing and names what is missing."""

import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from broker.errors import UnreadableLogError
from broker.protocol import events as e
from broker.store.backup import back_up, restore
from tests.support.harness import of
from tests.support.pi import png
from tests.support.provider import Hold, Say
from tests.support.undo import bash, rewind, texts, turn, write
from tests.support.waiting import eventually

GATED = "echo ran >> runs; until [ -e go ]; do sleep 0.05; done"


async def save(harness, name="backup.tar.gz"):
    await asyncio.to_thread(back_up, harness.home, None, archive := harness.home.parent / name)
    return archive


async def start_from(harness, archive):
    await harness.stop()
    restore(harness.home, archive)
    await harness.start()


async def test_a_restored_home_ends_its_turns_and_holds_its_messages(harness, chat, provider):
    provider.script(bash(GATED))
    await chat.send("prompt", text="first")
    await eventually((harness.workspace / "runs").exists)
    waiting = await chat.send("follow_up", text="second")
    archive = await save(harness)
    (harness.workspace / "go").touch()
    await chat.until(e.TurnEnded, 2)
    asked = len(provider.requests)

    await start_from(harness, archive)
    for _ in range(2):
        state = await chat.state()
        assert state.status == "idle" and "restored from a backup" in state.last_end.message
        assert [(message.id, message.held) for message in state.queue] == [(waiting, True)]
        await harness.restart()
    [result] = of(e.ToolResult, await chat.entries())
    assert result.is_error and "not known" in result.text and len(provider.requests) == asked
    await chat.send("release_message")
    await chat.until(e.TurnEnded, 2)
    assert "second" in provider.requests[-1].text and (harness.workspace / "runs").read_text() == "ran\n"


async def test_a_job_of_a_restored_home_wakes_nobody(harness, chat, provider):
    await turn(chat, bash(GATED, background=True))
    archive = await save(harness)
    (harness.workspace / "go").touch()
    await chat.until(e.TurnEnded, 2)
    await start_from(harness, archive)
    [ended] = of(e.JobEnded, await chat.entries())
    assert "unknown" in ended.outcome and not (await chat.state()).unfinished


@pytest.mark.slow
async def test_backups_made_during_work_rewind_without_harm(harness, chat, provider):
    provider.script(*(call for n in range(4) for call in (bash(f"echo {n} > by-bash-{n}"), write(f"by-write-{n}"))))
    working, archives = asyncio.create_task(chat.ask("work")), []
    while not working.done() and len(archives) < 6:
        archives.append(await save(harness, f"{len(archives)}.tar.gz"))
    await working
    (harness.workspace / "mine").write_text("the person's")
    before = texts(harness.workspace)
    for archive in archives:
        await start_from(harness, archive)
        restored = await rewind(chat, await turn(chat, bash("echo later >> by-bash-0; touch new")))
        assert not restored.error and texts(harness.workspace) == before


async def test_a_command_whose_records_are_gone_is_not_run_again(harness, chat, provider):
    provider.script(bash(GATED))
    await chat.send("prompt", text="go")
    await eventually((harness.workspace / "runs").exists)
    folder = harness.broker.folder(chat.id)
    await harness.stop()
    await folder.stop_processes()
    shutil.rmtree(folder.path)
    await harness.start()
    [result] = of(e.ToolResult, await chat.until(e.ToolResult))
    assert "outcome is unknown" in result.text and (harness.workspace / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("kept_bytes", [0, 40])
async def test_a_picture_s_damaged_copy_is_made_again(harness, chat, provider, kept_bytes):
    folder = harness.broker.folder(chat.id)
    picture = await folder.save("plan.png", png())
    await chat.ask("look", attachments=[picture.name])
    fitted = folder.path / "fitted" / picture.name
    fitted.write_bytes(fitted.read_bytes()[:kept_bytes])
    await chat.ask("again")
    first, second = (request.body["messages"][1] for request in provider.requests)
    assert "base64,iVBOR" in str(first) and first == second


async def test_a_session_with_an_unknown_event_is_set_aside_alone(harness, chat, provider):
    other = await harness.session()
    for session in (chat, other):
        provider.script([Say("Half"), Hold(threading.Event())])
        await session.send("prompt", text="go")
        await (await session.tab()).until(e.Delta)
    await harness.stop()
    with closing(sqlite3.connect(harness.home / "moorage.db", isolation_level=None)) as database:
        database.execute("UPDATE events SET type = 'novelty' WHERE session = ? AND type = 'suspended'", [chat.id])
        database.execute("DELETE FROM snapshots")
    await harness.start()
    assert of(e.TurnEnded, await other.until(e.TurnEnded))[0].reason == "done"
    assert (await harness.store.session(chat.id)).outcome == "error"
    with pytest.raises(UnreadableLogError, match="unknown type 'novelty'"):
        await chat.send("prompt", text="hello")
    await harness.broker.delete(chat.id)
    assert await harness.store.session(chat.id) is None
