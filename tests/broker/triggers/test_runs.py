import pytest

from broker.errors import ForbiddenError
from broker.protocol import events as e
from broker.triggers.runs import RunLimits, RunRequest, RunSettings
from tests.support.harness import Session, of
from tests.support.provider import Call, Say

TRIGGER = e.Trigger(kind="schedule", id="s1")


async def start(harness, settings=None, **fields):
    if not harness.broker:
        await harness.start()
    run = RunRequest(trigger=TRIGGER, key="1", title="Report", text="go", settings=settings or RunSettings(), **fields)
    return Session(harness, await harness.broker._runs.start(run))


async def test_a_run_that_is_started_again_has_one_session_and_one_message(harness, provider):
    run = await start(harness)
    await run.until(e.TurnEnded)
    await harness.restart()
    assert (await start(harness)).id == run.id
    [message] = of(e.UserMessage, await run.entries())
    assert (message.sender, message.unattended, len(provider.requests)) == ("schedule", True, 1)
    assert (await harness.store.session(run.id)).trigger == TRIGGER


async def test_a_run_fails_at_its_budget_and_a_retry_goes_on(harness, provider):
    provider.script(Call("find", pattern="a"), Call("find", pattern="b"), Call("find", pattern="c"), Say("Done"))
    run = await start(harness, RunSettings(budget=e.RunBudget(requests=2)))
    [end] = of(e.TurnEnded, await run.until(e.TurnEnded))
    assert (end.reason, len(provider.requests)) == ("error", 2)
    assert "budget of 2 requests" in end.message
    await run.send("retry")
    assert of(e.TurnEnded, await run.until(e.TurnEnded, 2))[1].reason == "done"


async def test_a_run_has_no_more_than_its_limits(harness, provider):
    provider.script(Call("write", path="a", content="x"), Say("Done"))
    run = await start(harness, RunSettings(mode="full"), limits=RunLimits(mode="edits", denied=("write",)))
    [result] = of(e.ToolResult, await run.until(e.TurnEnded))
    assert result.is_error
    assert (await run.state()).mode == "edits"
    with pytest.raises(ForbiddenError):
        await run.send("configure", mode="full")


async def test_a_record_is_swapped_only_if_it_is_unchanged(harness):
    await harness.start()
    swaps = [(None, {"n": 1}), (None, {"n": 2}), ({"n": 2}, {"n": 3}), ({"n": 1}, {"n": 4})]
    assert [await harness.store.swap_record("k", "a", *each) for each in swaps] == [True, False, False, True]
    assert await harness.store.record("k", "a") == {"n": 4}
