"""A model that repeats itself is told so, and then stopped. One that makes progress goes on."""

import itertools
import re

import pytest

from broker.protocol import events as e
from tests.support.harness import of
from tests.support.pi import png
from tests.support.provider import Call, Say
from tests.support.undo import bash, write
from tests.support.waiting import eventually

WARNING = "You keep repeating"
READ = Call("read", path="a.txt")
FAILING_EDIT = Call("edit", path="a.txt", edits=[{"oldText": "absent", "newText": "x"}])
COUNT = "echo x >> n; wc -l < n"
LOOPS = {
    "one read": [READ],
    "a read and a failing edit": [READ, FAILING_EDIT],
    "a failure": [bash("exit 1")],
    "a failure whose long output has the call's id": [bash("yes | head -c 60000; exit 1")],
    "a failure that varies": [bash("date +%N; exit 1")],
    "failing tests behind a pipe": [bash('echo "1 failed in 0.$(date +%N)s" | tail')],
    "one picture": [Call("read", path="a.png")],
    "an edit and its reverse": [write("b", "one"), write("b", "two")],
}


def warned(provider):
    return [WARNING in request.text for request in provider.requests]


@pytest.mark.parametrize("loop", LOOPS)
async def test_a_loop_is_told_and_then_stopped(harness, chat, provider, loop):
    (harness.workspace / "a.txt").write_text("text\n")
    (harness.workspace / "a.png").write_bytes(png())
    calls = itertools.cycle(LOOPS[loop])
    provider.otherwise = lambda request: next(calls)
    [end] = of(e.TurnEnded, await chat.ask("go"))
    assert end.reason == "error" and "repeating" in end.message
    assert warned(provider).count(False) >= 3 and warned(provider).count(True) >= 3 and len(provider.requests) <= 22


async def test_a_failing_job_that_is_started_again_at_each_waking_is_stopped(chat, provider):
    def restart_the_job(request):
        last = str(request.body["messages"][-1]["content"])
        if ended := re.search(r"Background job (\w+) has ended", last):
            return Call("jobs", action="output", id=ended[1])
        return Say("Started.") if "Started job" in last else bash("echo boom; exit 1", background=True)

    async def is_stopped():
        return (end := (await chat.state()).last_end) and end.reason == "error"

    provider.otherwise = restart_the_job
    await chat.send("prompt", text="go")
    await eventually(is_stopped)
    assert any(warned(provider)) and len(provider.requests) <= 30


@pytest.mark.parametrize("poll", [[COUNT], [f"true\nsleep 0; {COUNT}; exit 1"], ["sleep 0", f"{COUNT}; exit 1"]])
@pytest.mark.slow
async def test_a_poll_that_makes_progress_goes_on(chat, provider, poll):
    provider.script(*[bash(command) for command in poll] * 11)
    assert of(e.TurnEnded, await chat.ask("go"))[0].reason == "done" and not any(warned(provider))


async def test_a_call_that_fails_between_real_changes_is_no_repetition(chat, provider):
    for attempt in range(7):
        provider.script(write("a", str(attempt)), bash("exit 1"))
    assert of(e.TurnEnded, await chat.ask("go"))[0].reason == "done" and not any(warned(provider))


async def test_a_model_that_heeds_the_warning_goes_on_and_is_warned_anew(chat, provider):
    provider.script(*[bash("exit 1")] * 3, write("a"), *[bash("exit 2")] * 3)
    turn = await chat.ask("go")
    assert len(of(e.Notice, turn)) == 2 and of(e.TurnEnded, turn)[0].reason == "done"
