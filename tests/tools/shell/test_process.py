import asyncio
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import uvloop

from tests.support.context import until
from tools.errors import ToolError
from tools.shell import forkserver_client, output_writer
from tools.shell.output import LIVE_BYTES
from tools.shell.process import Exit, Process

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"
# Each of these writes its process id to `pids`.
ESCAPES = """
sleep 300 & echo $! >> pids
setsid sleep 300 >/dev/null 2>&1 & echo $! >> pids
(setsid bash -c 'sleep 300 & echo $! >> pids' >/dev/null 2>&1 &)
bash -c 'trap "" TERM; echo $$ >> pids; while :; do sleep 0.1; done' &
bash -c 'echo $$ >> pids; kill -STOP $$' &
until [ $(wc -l < pids) = 5 ]; do sleep 0.02; done; touch ready
"""


@pytest.fixture
def process(context):
    return context.process("one")


@pytest.fixture
def start(context, process):
    async def start(command, timeout=None):
        await Process(process.folder).start(command, cwd=context.workspace, env=os.environ, timeout=timeout)

    return start


def ignore(text):
    pass


def survivors(context):
    return [pid for pid in map(int, (context.workspace / "pids").read_text().split()) if psutil.pid_exists(pid)]


async def supervisor_of(context):
    """For a command that began with `echo $PPID > supervisor`."""
    path = context.workspace / "supervisor"
    return psutil.Process(int(await until(lambda: path.exists() and path.read_text())))


async def test_output_and_status_are_recorded(process, start):
    await start("echo out; echo err >&2; exit 3")
    seen = []
    ended = await process.wait(seen.append)
    assert (ended.reason, ended.code, ended.outcome, ended.failed) == ("exited", 3, "exit 3", True)
    assert "".join(seen) == await process.output(1000) == "out\nerr\n"
    assert not await process.is_alive()


async def test_a_command_runs_once_however_often_it_is_started(context, process, start):
    await asyncio.gather(*(start("echo ran >> log") for _ in range(5)))
    assert not (await process.wait(ignore)).failed
    await start("echo ran >> log")
    await process.wait(ignore)
    assert (context.workspace / "log").read_text() == "ran\n"


async def test_a_start_that_failed_can_be_made_again(context, process, start):
    with pytest.raises(ToolError, match=r"No such file.*missing"):
        await process.start("echo first", cwd=context.workspace / "missing", env={}, timeout=None)
    assert (await process.wait(ignore)).reason == "lost"
    await start("echo second")
    await process.wait(ignore)
    assert await process.output(100) == "second\n"


async def test_a_missing_bash_is_named(context, process):
    await process.start("true", cwd=context.workspace, env={"PATH": "/nowhere"}, timeout=None)
    assert (await process.wait(ignore)).code == 127
    assert "Cannot run bash" in await process.output(100)


async def test_a_command_outlives_the_server_that_started_it(context, process):
    server = f"""
import asyncio, os, pathlib, signal
from tools.shell.process import Process
process = Process(pathlib.Path({str(process.folder)!r}))
command = "echo before; {AWAIT_GO}; echo after; exit 7"
asyncio.run(process.start(command, cwd={str(context.workspace)!r}, env=os.environ, timeout=None))
os.killpg(0, signal.SIGKILL)
"""
    killed = subprocess.run([sys.executable, "-c", server], cwd=Path(__file__).parents[3], start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    seen = []
    waiting = asyncio.create_task(process.wait(seen.append))
    await until(lambda: seen == ["before\n"])
    (context.workspace / "go").touch()
    assert (await waiting).code == 7
    assert "".join(seen) == "before\nafter\n"


async def test_cancelling_a_wait_leaves_the_command_for_other_followers(context, process, start):
    await start(f"echo began; {AWAIT_GO}")
    seen = []
    first, *others = (asyncio.create_task(Process(process.folder).wait(seen.append)) for _ in range(3))
    await until(lambda: len(seen) == 3)
    first.cancel()
    (context.workspace / "go").touch()
    assert [ended.code for ended in await asyncio.gather(*others)] == [0, 0]


async def test_the_timeout_holds_with_nobody_watching(process, start):
    await start("sleep 300", timeout=0.1)
    await until((process.folder / "status").exists)
    ended = await process.wait(ignore)
    assert (ended.reason, ended.code, ended.outcome) == ("timeout", None, "timed out")


async def test_stop_ends_the_whole_tree(context, process, start):
    await start(ESCAPES + "sleep 300; touch next-line")
    await until((context.workspace / "ready").exists)
    await process.stop()
    assert survivors(context) == []
    assert (await process.wait(ignore)).reason == "stopped"
    assert not (context.workspace / "next-line").exists()


async def test_a_stopped_command_may_clean_up_and_say_so(context, process, start):
    await start("trap 'echo tidied; exit' TERM; touch ready; sleep 300 & wait")
    await until((context.workspace / "ready").exists)
    await process.stop()
    assert "tidied" in await process.output(1000)


async def test_leftovers_neither_delay_the_result_nor_escape_a_stop(context, process, start):
    await start(ESCAPES)
    assert (await process.wait(ignore)).code == 0
    assert len(survivors(context)) == 5 and await process.is_alive()
    await process.stop()
    assert survivors(context) == [] and not await process.is_alive()
    assert (await process.wait(ignore)).code == 0


async def test_a_leftover_keeps_its_stdout_and_the_supervisor_leaves_with_it(context, process, start):
    await start(f"echo $PPID > supervisor; ({AWAIT_GO}; echo late) &")
    await process.wait(ignore)
    watcher = await supervisor_of(context)
    (context.workspace / "go").touch()
    await until(lambda: not watcher.is_running())  # A zombie would count as running.
    assert await process.output(100) == "late\n"


async def test_deleting_the_folder_ends_the_command(context, process, start):
    await start("echo $PPID > supervisor; while :; do echo tick; sleep 0.02; done")
    watcher = await supervisor_of(context)
    shutil.rmtree(process.folder)
    await until(lambda: not watcher.is_running())
    assert not process.folder.exists()


async def test_a_command_is_recorded_though_its_home_is_moved_meanwhile(context, process, start, tmp_path):
    await start(f"echo $PPID > supervisor; {AWAIT_GO}; exit 3")
    await supervisor_of(context)
    moved = Process(process.folder.rename(tmp_path / "moved"))
    (context.workspace / "go").touch()
    assert (await moved.wait(ignore)).outcome == "exit 3"


async def test_a_stop_before_the_start_prevents_it(context, process, start):
    await process.stop()
    assert (await process.wait(ignore)).reason == "stopped"
    await start("touch ran")
    assert (await process.wait(ignore)).reason == "stopped"
    assert not (context.workspace / "ran").exists()


@pytest.mark.parametrize("delay", [0, 0.001, 0.005, 0.01, 0.02])
async def test_a_stop_during_the_start_is_not_missed(process, start, delay):
    starting = asyncio.create_task(start("sleep 300"))
    await asyncio.sleep(delay)
    await process.stop()
    await starting
    assert (await process.wait(ignore)).reason == "stopped"


@pytest.mark.parametrize(("command", "code"), [("kill 0", 143), ("kill -9 0", 137), ("kill $PPID; exit 4", 4)])
async def test_a_command_cannot_take_its_supervisor_down_by_accident(process, start, command, code):
    await start(command)
    ended = await process.wait(ignore)
    assert (ended.reason, ended.code) == ("exited", code)


async def test_a_killed_supervisor_means_lost_or_rebooted_and_nothing_is_signalled(context, process, start):
    await start(f"echo $PPID > supervisor; {AWAIT_GO}; touch untouched")
    (await supervisor_of(context)).kill()
    assert await process.wait(ignore) == Exit("lost", None, None)
    (process.folder / "claim").write_text("an earlier boot")
    assert await process.wait(ignore) == Exit("rebooted", None, None)
    await process.stop()
    (context.workspace / "go").touch()
    await until((context.workspace / "untouched").exists)


@pytest.mark.parametrize(("command", "reason"), [("kill $$", "rebooted"), ("exit 1", "exited")])
async def test_an_orderly_shutdown_counts_as_a_reboot(process, start, command, reason):
    await start(command)
    await process.wait(ignore)
    (process.folder / "claim").write_text("an earlier boot")
    assert (await process.wait(ignore)).reason == reason


async def test_a_folder_that_never_started_is_lost(process):
    assert (await process.wait(ignore)).reason == "lost"
    assert await process.output(100) == "" and not await process.is_alive()


async def test_a_flood_is_bounded_on_disk_and_live_and_keeps_its_end(process, start):
    began, seen = time.monotonic(), []
    await start(f"echo first; yes | head -c {3 * output_writer.OUTPUT_LIMIT}; echo last")
    await process.wait(seen.append)
    assert len(seen) <= 3 + 2 * (time.monotonic() - began) / output_writer.NOTIFY_SECONDS
    assert max(map(len, seen)) <= LIVE_BYTES + 10 and "".join(seen).endswith("last\n")
    kept = (process.folder / "output").read_bytes()
    assert len(kept) <= output_writer.OUTPUT_LIMIT
    note = kept[output_writer.KEPT_START :].split(b"\n")[1]
    dropped = int(note.split()[1].replace(b",", b""))
    assert len(kept) - len(note) - 2 + dropped == 3 * output_writer.OUTPUT_LIMIT + len("first\nlast\n")
    text = await process.output(2000)
    assert text.startswith("first\n") and text.endswith("y\nlast\n") and "The first 32 MB and the end" in text


@pytest.mark.parametrize("lines", [1000, 500_000])
async def test_output_that_finds_no_room_waits_for_it(context, process, start, lines):
    await start(f"echo $PPID > supervisor; {AWAIT_GO}; seq 1000; touch printed; seq 1001 {lines}; touch ended")
    supervising, output = await supervisor_of(context), process.folder / "output"
    room = supervising.rlimit(resource.RLIMIT_FSIZE)
    supervising.rlimit(resource.RLIMIT_FSIZE, (100, room[1]))
    (context.workspace / "go").touch()
    await until(lambda: output.stat().st_size == 100 and (context.workspace / "printed").exists())
    if lines == 1000:
        await until((context.workspace / "ended").exists)
    assert not (process.folder / "status").exists()
    supervising.rlimit(resource.RLIMIT_FSIZE, room)
    assert (await process.wait(ignore)).code == 0
    assert output.read_text().split() == [str(it + 1) for it in range(lines)]


async def test_separate_stderr_that_finds_no_room_waits_for_it_too(context, process):
    script = f"echo $PPID > supervisor; {AWAIT_GO}; seq 1000 >&2"
    await process.run(["bash", "-c", script], cwd=context.workspace, env=os.environ, error_limit=3000)
    supervising, errors = await supervisor_of(context), process.folder / "errors"
    room = supervising.rlimit(resource.RLIMIT_FSIZE)
    supervising.rlimit(resource.RLIMIT_FSIZE, (100, room[1]))
    (context.workspace / "go").touch()
    await until(lambda: errors.stat().st_size == 100 and not supervising.children())
    supervising.rlimit(resource.RLIMIT_FSIZE, room)
    assert (await process.wait(ignore)).code == 0
    assert errors.read_text() == "".join(f"{it + 1}\n" for it in range(1000))[:3000]


async def test_live_output_joins_a_character_that_came_in_halves(context, process, start):
    await start(rf"printf 'a\xe4\xb8'; {AWAIT_GO}; printf '\xad\0\xe4'")
    seen = []
    waiting = asyncio.create_task(process.wait(seen.append))
    await until(lambda: seen)
    (context.workspace / "go").touch()
    await waiting
    assert "".join(seen) == "a中\ufffd\ufffd"


async def test_a_command_inherits_no_descriptors_and_no_ignored_signals(process, start):
    with socket.socket() as listener:
        listener.set_inheritable(True)
        await start("ls /dev/fd/; yes | head -1; echo ${PIPESTATUS[0]}")
        await process.wait(ignore)
    assert (await process.output(1000)).split() == ["0", "1", "2", "3", "y", "141"]  # 3 is the listing's own


async def test_a_workspace_cannot_supply_the_supervisors_modules(context, process, start, put):
    for name in ("supervisor.py", "select.py", "tools/__init__.py"):
        put(name, "raise SystemExit('loaded')")
    await start("echo fine")
    await process.wait(ignore)
    assert await process.output(100) == "fine\n"


def test_commands_run_under_uvloop_and_leak_nothing(tmp_path):
    async def run(name):
        process = Process(tmp_path / name)
        await process.start(f"sleep 0.05; echo {name}", cwd=tmp_path, env=os.environ, timeout=None)
        await process.wait(ignore)
        return await process.output(100)

    async def main():
        await run("warm-up")
        before = psutil.Process().num_fds()
        assert await asyncio.gather(*(run(str(n)) for n in range(10))) == [f"{n}\n" for n in range(10)]
        assert psutil.Process().num_fds() <= before

    uvloop.run(main())


async def test_a_forkserver_that_was_killed_or_closed_is_replaced_and_takes_no_command_along(context, monkeypatch):
    monkeypatch.setattr("tools.shell.process.client", forkserver_client.ForkserverClient())

    async def start_waiting(name):
        process, note = context.process(name), context.workspace / name
        await process.start(f"echo $PPID > {name}; {AWAIT_GO}", cwd=context.workspace, env=os.environ, timeout=None)
        return process, psutil.Process(int(await until(lambda: note.exists() and note.read_text()))).parent()

    first, killed = await start_waiting("first")
    killed.kill()
    await until(lambda: killed.status() == psutil.STATUS_ZOMBIE)
    monkeypatch.setattr(forkserver_client, "IDLE_SECONDS", 0.01)
    second, idle = await start_waiting("second")
    assert idle != killed
    (context.workspace / "go").touch()
    assert [(await each.wait(ignore)).outcome for each in (first, second)] == ["exit 0"] * 2
    await until(lambda: not idle.is_running())
    (context.workspace / "go").unlink()
    third, _ = await start_waiting("third")
    await third.stop()
    assert (await third.wait(ignore)).reason == "stopped"


async def test_each_command_gets_its_own_environment_and_search_path(context, put):
    put("bin/greet", '#!/bin/sh\necho "$WORD"').chmod(0o700)
    for name, env in {"one": {"WORD": "caf\udce9"}, "two": {}}.items():
        env |= {"PATH": str(context.workspace / "bin")}
        await context.process(name).run(["greet"], cwd=context.workspace, env=env)
        await context.process(name).wait(ignore)
    assert [(context.process(name).folder / "output").read_bytes() for name in ("one", "two")] == [b"caf\xe9\n", b"\n"]
