"""Sessions share their project's checkpoints, which are packed in the background and go with the sessions."""

import asyncio
import random
import threading

import pytest

from broker.protocol import events as e
from broker.store import backup
from broker.workspaces.checkpoints import packing, tracker
from tests.support.harness import of
from tests.support.provider import Call, Say
from tests.support.undo import bash, rewind, turn
from tests.support.waiting import eventually
from tests.support.workspaces import contents, fill, repository

MB = 1_000_000


@pytest.fixture(autouse=True)
def packing_at_once(monkeypatch):
    monkeypatch.setattr(packing, "DELAY_SECONDS", 0.01)


async def size(harness):
    await harness.checkpoints.packer.idle()
    return sum(path.stat().st_size for path in harness.home.glob("checkpoints/**/*") if path.is_file())


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


async def test_one_project_has_one_copy_which_goes_with_its_last_session(harness):
    repository(harness.workspace, {"app/data": noise(MB)})
    first, second = await harness.session(), await harness.session(workspace="app")
    fill(harness.workspace, {"own": noise(MB, 1)})
    await turn(first, bash("rm own"))
    seq = await turn(second, bash("rm data"))
    assert 2 * MB < await size(harness) < 2.1 * MB

    await harness.broker.delete(first.id)
    assert MB < await size(harness) < 1.1 * MB
    await rewind(second, seq)
    assert (harness.workspace / "app/data").read_bytes() == noise(MB)
    await harness.broker.delete(second.id)
    await harness.checkpoints.packer.idle()
    assert not list(harness.home.glob("checkpoints/*"))


@pytest.mark.slow
async def test_small_changes_to_a_large_file_take_little_room_and_all_come_back(harness, chat):
    fill(harness.workspace, {"data.csv": noise(MB).hex("\n", 20).encode()})
    before = contents(harness.workspace)
    seqs = [await turn(chat, bash(f"echo {number} >> data.csv")) for number in range(6)]
    assert await size(harness) < 2 * MB
    await rewind(chat, seqs[0])
    assert contents(harness.workspace) == before


async def test_nothing_is_moved_or_removed_while_a_backup_is_made(harness, chat):
    fill(harness.workspace, {"data": noise(MB)})
    await turn(chat, bash("rm data"))
    await harness.checkpoints.packer.idle()
    with backup.backup_lock(harness.home):
        files = set(harness.home.glob("checkpoints/*/objects/**/*"))
        await harness.broker.delete(chat.id)
        await asyncio.wait([asyncio.create_task(harness.checkpoints.packer.idle())], timeout=0.3)
        assert files == set(harness.home.glob("checkpoints/*/objects/**/*"))
    assert await size(harness) == 0


async def test_sessions_share_a_first_checkpoint_say_that_they_wait_and_delay_no_other_folder(
    harness, provider, tmp_path, monkeypatch
):
    release, captures, capture = threading.Event(), [], tracker.capture

    def slow(repo, workspace, *rest):
        if workspace == str(harness.workspace):
            captures.append(workspace)
            release.wait(60)
        return capture(repo, workspace, *rest)

    monkeypatch.setattr(tracker, "capture", slow)
    provider.otherwise = lambda request: Say("Done.") if "echo" in request.text else bash("echo")
    chats = [await harness.session() for _ in range(6)]
    tabs = [await chat.tab() for chat in chats]
    try:
        provider.script(Call("read", path="."), Say("Read."))
        await chats[0].ask("only read")
        for chat in chats:
            await chat.send("prompt", text="go")
        for tab in tabs:
            assert (await tab.until(e.Activity))[0].kind == "checkpoint"
        (tmp_path / "elsewhere").mkdir()
        assert of(e.ToolResult, await (await harness.session(workspace=str(tmp_path / "elsewhere"))).ask("go"))
        await chats.pop().send("abort")
        await tabs.pop().until(e.TurnEnded)
        assert len(captures) == 1
    finally:
        release.set()
    for chat in chats:
        await eventually(chat.is_idle)
    assert len(captures) <= 2 + len(chats) + 1
