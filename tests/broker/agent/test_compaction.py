import threading

import pytest

from broker.agent import summary
from broker.protocol import events as e
from tests.support.harness import of
from tests.support.provider import Call, Fail, Hold, Say

WINDOW = 12_000
OVERFLOW = Fail(400, "This model's maximum context length is 8000 tokens (context_length_exceeded).")


@pytest.fixture
async def small(harness, provider):
    """A session whose model has a small window. The provider fails the test if a request goes past it."""
    provider.window = WINDOW
    provider.side = lambda request: Say("The notes.")
    harness.write_models(contextWindow=WINDOW, maxTokens=2000)
    return await harness.session()


async def test_a_long_tool_loop_is_summarised_in_mid_turn_and_keeps_what_matters(harness, small, provider):
    provider.script(Call("write", path="plan.md", content="the plan"))
    provider.script(*(Call("bash", command=f"seq {n}00000 {n}00500") for n in range(1, 16)), Say("All read."))
    tab = await small.tab()
    turn = await small.ask("Read all the reports")
    assert of(e.Compacted, turn) and len(of(e.ToolResult, turn)) == 16
    assert of(e.AssistantMessage, turn)[-1].text == "All read."
    last = provider.requests[-1].text
    assert all(kept in last for kept in ("Read all the reports", "The notes.", "plan.md", "1500500"))
    assert "\\n100250" not in last
    assert e.Activity(kind="compacting") in await tab.until(e.Activity)


@pytest.mark.parametrize("command", ["seq 1000000", "python3 -c \"print('数' * 100000)\""])
async def test_one_huge_result_is_cut_to_fit(small, provider, command):
    provider.script(Call("bash", command=command))
    assert of(e.TurnEnded, await small.ask("go"))[0].reason == "done"


async def outgrow(harness, provider, question=""):
    """Has a small model summarise twelve long turns. Returns the session, the summary and what the model read."""
    chat = await harness.session()
    for turn in range(12):
        provider.script(Say(f"answer {turn}. " + "filler " * 3000))
        await chat.ask(f"question {turn}.{question}")
    provider.window = WINDOW
    harness.write_models(contextWindow=WINDOW, maxTokens=2000)
    await harness.restart()
    turn = await chat.ask("and now?")
    assert of(e.TurnEnded, turn)[0].reason == "done"
    parts = [request.text for request in provider.side_requests if "Earlier notes" in request.text]
    assert len(parts) <= summary.MAX_PARTS
    return chat, of(e.Compacted, turn)[0], " ".join(parts)


@pytest.mark.parametrize("parts", [summary.MAX_PARTS, 2])
async def test_every_turn_is_summarised_in_a_bounded_number_of_requests(harness, provider, monkeypatch, parts):
    monkeypatch.setattr(summary, "MAX_PARTS", parts)
    _, compacted, read = await outgrow(harness, provider)
    assert all(f"question {turn}." in read and f"answer {turn}." in read for turn in range(12))
    assert compacted.gap is None


async def test_what_is_too_much_to_summarise_is_named_also_by_later_summaries(harness, provider, monkeypatch):
    monkeypatch.setattr(summary, "MAX_PARTS", 1)
    chat, compacted, read = await outgrow(harness, provider, " words" * 400)
    said = [f"{word} {turn}." for turn in range(12) for word in ("question", "answer")]
    entries = [it for it in await chat.entries() if isinstance(it.event, e.UserMessage | e.AssistantMessage)]
    missing = [entry for entry, words in zip(entries, said, strict=False) if words not in read]
    assert said[0] in read and said[-1] in read
    assert compacted.gap == e.SummaryGap(events=len(missing), since=missing[0].at, until=missing[-1].at)
    assert f"{len(missing)} messages and steps between" in provider.requests[-1].text
    await chat.send("compact")
    assert of(e.Compacted, await chat.until(e.Compacted, 2))[1].gap == compacted.gap


async def test_an_overflow_that_the_provider_reports_triggers_it_too(chat, provider):
    await chat.ask("earlier " * 200)
    provider.script(Fail(400, "Your input exceeds the context window of this model."), Say("Fits now."))
    turn = await chat.ask("go on")
    assert len(of(e.Compacted, turn)) == 1 and of(e.AssistantMessage, turn)[0].text == "Fits now."


async def test_endless_overflows_end_the_turn(chat, provider):
    await chat.ask("earlier " * 200)
    provider.otherwise = lambda request: OVERFLOW
    [end] = of(e.TurnEnded, await chat.ask("go on"))
    assert end.reason == "error" and "context window" in end.message and len(provider.requests) <= 5


async def test_when_nothing_can_be_freed_the_turn_stops_and_the_session_lives(small, provider):
    await small.ask("hello")
    turn = await small.ask("too long " * 10_000)
    assert "Nothing was lost" in of(e.TurnEnded, turn)[0].message and not of(e.Compacted, turn)
    assert of(e.TurnEnded, await small.ask("shorter"))[0].reason == "done"


async def test_compact_works_on_demand_and_lasts(harness, chat, provider):
    provider.script(Say("an old answer"))
    await chat.ask("one")
    await chat.ask("two")
    await chat.send("compact")
    await chat.until(e.Compacted)
    await harness.restart()
    await chat.ask("three")
    assert "Notes" in provider.requests[-1].text and "an old answer" not in provider.requests[-1].text
    assert of(e.AssistantMessage, await chat.entries())[0].text == "an old answer"


async def test_a_summary_that_fails_changes_nothing(chat, provider):
    await chat.send("compact")
    assert "nothing to summarise" in of(e.CompactionFailed, await chat.until(e.CompactionFailed))[0].message
    await chat.ask("one")
    provider.side = lambda request: Fail(400, "not today")
    await chat.send("compact")
    assert "not today" in of(e.CompactionFailed, await chat.until(e.CompactionFailed, 2))[1].message
    state = await chat.state()
    assert (state.status, state.context_from) == ("idle", 0)


async def test_abort_ends_a_compaction(chat, provider):
    await chat.ask("one")
    await chat.until(e.Titled)
    release = threading.Event()
    provider.side = lambda request: [Hold(release), Say("late")]
    tab = await chat.tab()
    await chat.send("compact")
    await tab.until(e.Activity)
    await chat.send("abort")
    assert (await tab.until(e.Activity, 2))[1].kind is None and (await chat.state()).status == "idle"
    release.set()


@pytest.mark.parametrize("files", [1, 4])
async def test_the_model_gets_to_see_every_result_that_it_asked_for(harness, small, provider, files):
    for number in range(files):
        (harness.workspace / f"{number}.txt").write_text(f"top of {number}\n" + "some more words\n" * 1900)
    (harness.workspace / "short.txt").write_text("all " * 100 + "of it")
    reads = [Call("read", path=f"{name}.txt") for name in (*range(files), "short")]
    provider.script(Say("filler " * 3000), reads)
    await small.ask("Fill the window")
    turn = await small.ask("Compare the files")
    assert len(of(e.Compacted, turn)) == 1
    last = provider.requests[-1].text
    assert all(f"top of {number}" in last for number in range(files)) and "all " * 100 + "of it" in last


async def test_no_summary_is_paid_for_when_it_cannot_help(small, provider):
    await small.ask("hello")
    turn = await small.ask("too long " * 10_000)
    assert "does not fit" in of(e.TurnEnded, turn)[0].message
    assert not [asked for asked in of(e.Consulted, turn) if asked.purpose == "summary"]


async def test_a_huge_result_is_summarised_when_the_window_is_smaller_than_stated(chat, provider):
    provider.window = 6000
    provider.script(Call("bash", command="seq 100000"))
    assert of(e.TurnEnded, await chat.ask("go"))[0].reason == "done" and provider.overflows


async def test_the_summariser_is_told_what_the_person_wants_kept(chat, provider):
    for text in ("one", "two"):
        provider.script(Say("filler " * 20_000))
        await chat.ask(text)
    await chat.send("compact", keep="the port numbers")
    await chat.until(e.Compacted)
    assert "the port numbers" in provider.side_requests[-1].text
