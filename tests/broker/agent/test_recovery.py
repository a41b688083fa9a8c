"""A crash leaves a log that stops somewhere. These tests write such logs, and let a broker start on them."""

import asyncio
import threading
from functools import partial

import pytest

from broker.agent import model_client
from broker.errors import StoreUnavailableError
from broker.log import in_flight
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from broker.store import Store
from tests.support.harness import Session, of
from tests.support.logs import Log
from tests.support.provider import Call, Hold, Say, Think
from tests.support.waiting import eventually
from tools.base.result import Result
from tools.base.tool import tool
from tools.base.traits import Traits

BEGUN = (e.TurnStarted(), e.UserMessage(text="go"))


async def start_on(harness, *events, draft=None):
    store = await Store.open(harness.home, None)
    await Log.create(store, "crashed", *events, workspace=str(harness.workspace))
    if draft:
        await store.save_draft("crashed", draft)
    await store.close()
    await harness.start()
    return Session(harness, "crashed")


def started(name, **arguments):
    call = ToolCall(id="abcdefghi", name=name, arguments=arguments)
    asked = e.AssistantMessage(blocks=(call,), stop="tool_calls", model="openai-completions/m")
    return (*BEGUN, e.PrefixSet(system="Old.", tools=()), asked, e.ToolStarted(call=call.id, asked_in=5))


async def test_a_log_cut_at_any_point_goes_on_to_the_end_of_its_turn(harness, provider):
    chat = await harness.session(model="anthropic-messages/m")
    reads = [Call("read", path="."), Call("find", pattern="*")]
    provider.script([Think("plan"), *reads, Call("write", path="a", content="a")], Call("bash", command="true"))
    whole = [entry.event for entry in await chat.ask("go") if not isinstance(entry.event, e.Titled | e.Consulted)]
    await harness.stop()
    store = await Store.open(harness.home, None)
    for cut in range(2, len(whole)):
        events = (e.Configured(model="anthropic-messages/m"), *whole[:cut])
        await Log.create(store, f"cut{cut}", *events, workspace=str(harness.workspace))
    await store.close()
    await harness.start()
    for cut in range(2, len(whole)):
        entries = await Session(harness, f"cut{cut}").until(e.TurnEnded)
        asked = [call.id for answer in of(e.AssistantMessage, entries) for call in answer.calls]
        assert sorted(result.call for result in of(e.ToolResult, entries)) == sorted(asked)
        assert of(e.TurnEnded, entries)[0].reason == "done"


async def test_the_draft_is_kept_as_an_interrupted_answer(harness, provider):
    draft = e.AssistantMessage(blocks=(TextBlock(text="Half"),), stop="interrupted", model="openai-completions/m")
    chat = await start_on(harness, *BEGUN, draft=draft)
    cut, whole = of(e.AssistantMessage, await chat.until(e.TurnEnded))
    assert (cut.stop, cut.text, whole.stop) == ("interrupted", "Half", "end")


async def test_the_draft_is_saved_while_the_answer_streams(harness, chat, provider):
    release = threading.Event()
    provider.script([Say("So far"), Hold(release)])
    await chat.send("prompt", text="go")
    async with asyncio.timeout(30):
        while not (draft := (await harness.store.load(chat.id)).draft):
            await asyncio.sleep(0.05)
    release.set()
    await chat.until(e.TurnEnded)
    assert draft.text == "So far" and (await harness.store.load(chat.id)).draft is None


async def test_each_word_of_a_draft_is_written_once_and_a_failed_write_loses_none(harness, chat, provider, monkeypatch):
    monkeypatch.setattr(model_client, "DRAFT_SECONDS", 0.02)
    monkeypatch.setattr(model_client, "DRAFT_BEAT_SECONDS", 0.01)
    monkeypatch.setattr(in_flight, "MERGE_SECONDS", 0.01)
    paragraphs, gates = [f"{number} " * 2500 for number in range(10)], [threading.Event() for _ in range(10)]
    provider.script([it for text, gate in zip(paragraphs, gates, strict=True) for it in (Say(text), Hold(gate))])
    written, save = [], harness.store.save_draft

    async def save_and_count(session, part, place):
        written.append(len(part.text))
        await save(session, part, place)
        if len(written) == 3:
            raise StoreUnavailableError("The confirmation was lost.")

    async def is_saved(text):
        draft = (await harness.store.load(chat.id)).draft
        return draft and draft.text == text

    monkeypatch.setattr(harness.store, "save_draft", save_and_count)
    await chat.send("prompt", text="go")
    for count, gate in enumerate(gates, 1):
        await eventually(partial(is_saved, "".join(paragraphs[:count])))
        gate.set()
    await chat.until(e.TurnEnded)
    assert sum(written) - written[2] == len("".join(paragraphs))


@pytest.mark.parametrize(("access", "runs", "text"), [("read", 1, "ran"), ("write", 0, "outcome unknown")])
async def test_a_read_is_repeated_and_any_other_call_is_not(harness, access, runs, text):
    ran = []

    @tool(Traits(access))
    async def probe(context):
        ran.append(context.call)
        return Result("ran")

    harness.tools.append(probe)
    [result] = of(e.ToolResult, await (await start_on(harness, *started("probe"))).until(e.ToolResult))
    assert len(ran) == runs and text in result.text


async def test_a_turn_keeps_its_prefix_through_an_upgrade(harness, provider):
    await (await start_on(harness, *started("read", path="."))).until(e.TurnEnded)
    assert any(request.body["messages"][0]["content"] == "Old." for request in provider.side_requests)


async def test_an_abort_that_was_acknowledged_is_carried_out_after_a_crash(harness):
    chat = await start_on(harness, *started("bash", command="touch ran"), e.AbortRequested())
    assert of(e.TurnEnded, await chat.until(e.TurnEnded))[0].reason == "aborted"
    assert not (harness.workspace / "ran").exists()


@pytest.mark.parametrize(("earlier_crashes", "reason"), [(1, "done"), (2, "error")])
async def test_the_third_crash_without_progress_ends_the_turn(harness, earlier_crashes, reason):
    chat = await start_on(harness, *BEGUN, *[e.Recovered(suspect=True)] * earlier_crashes)
    assert of(e.TurnEnded, await chat.until(e.TurnEnded))[0].reason == reason


async def test_a_crash_while_only_waiting_is_not_held_against_the_turn(harness):
    chat = await start_on(harness, *started("ask", question="Tea?"))
    assert of(e.Recovered, await chat.until(e.Recovered)) == [e.Recovered(suspect=False)]


async def test_orderly_restarts_lose_no_text_and_never_end_a_turn(harness, chat, provider):
    release = threading.Event()
    provider.script(*([Say(f"part {n}"), Hold(release)] for n in range(4)))
    await chat.send("prompt", text="go")
    for _ in range(4):
        await (await chat.tab()).until(e.Delta)
        await harness.restart()
    entries = await chat.until(e.TurnEnded)
    release.set()
    assert [answer.text for answer in of(e.AssistantMessage, entries)] == ["part 0", "part 1", "part 2", "part 3", "ok"]
