"""Stored logs as pages and as live fragments, with a real broker and store."""

import html
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from broker.errors import NotFoundError
from broker.protocol import events as e
from broker.protocol.blocks import TextBlock, ToolCall
from tests.support.harness import Harness
from tests.support.logs import Log, answer, said
from web import formatting
from web.conversation import lazy_parts, pagination, status
from web.conversation.lookups import LogLookup
from web.conversation.pagination import Paginator
from web.links import SessionLinks
from web.site import Site
from web.tab_view import TabView

SITE = Site("Moorage", "")
GAP = e.SummaryGap(events=1234, since="2030-01-07T07:00Z", until="2030-01-08T09:30Z")


@pytest.fixture
async def broker(tmp_path, provider):
    harness = Harness(tmp_path, provider)
    harness.write_models(name="Friendly")
    await harness.start()
    yield harness.broker
    await harness.close()


async def log_of(broker, *events):
    return await Log.create(broker._store, "abc", *events)


def history(broker, log):
    return LogLookup(broker.queries, broker.catalogue, log.state)


async def both_ways(broker, log):
    """The page, and all that a socket is sent that catches up from the start."""
    view = TabView(broker.queries, broker.catalogue, SITE)
    live = [await view.content(entry, log.state) or "" for entry in log.entries[1:]]
    return await pagination.render(history(broker, log), SITE, limit=60), "".join(live)


@pytest.mark.parametrize(
    ("event", "shown"),
    [
        (e.Configured(model="anthropic-messages/m", thinking="high"), "Switched to Friendly · Thinking: high"),
        (e.Notice(text="Stop that"), "keeps repeating"),
        (e.Compacted(summary="", kept_from=1, tokens_before=9, tokens_after=1, gap=GAP), "1,234 messages and steps"),
        (e.CompactionFailed(message="Nothing <old>."), "Not compacted. Nothing &lt;old&gt;."),
        (e.AssistantMessage(model="p/m", blocks=(), stop="refusal"), "declined"),
        (e.AssistantMessage(model="p/m", blocks=(), stop="refusal"), "Rewind to before"),
        (e.AssistantMessage(model="p/m", blocks=(TextBlock(text=" "),), stop="end"), "gave no answer"),
        (e.UserMessage(text="", attachments=({"name": "x1-a b.pdf", "media_type": "a/b"},)), "artifacts/x1-a%20b.pdf"),
    ],
)
async def test_an_event_is_shown_on_load_and_live(broker, event, shown):
    assert all(shown in each for each in await both_ways(broker, await log_of(broker, event)))


async def test_a_model_is_shown_by_its_name_alone(broker):
    log = await log_of(broker, said("Hi"), answer("Hello", model_name="Friendly"))
    assert all("Friendly" in each and "test/model" not in each for each in await both_ways(broker, log))


async def test_events_that_make_no_sense_break_neither_the_page_nor_the_socket(broker):
    log = await log_of(
        broker,
        e.JobEnded(job="unheard", outcome="exit 0", output=""),
        e.ToolResult(call="unheard", asked_in=1, text=""),
        e.ToolStarted(call="unheard", asked_in=999),
        said("Still here"),
    )
    for shown in await both_ways(broker, log):
        assert "Job ended" in shown and "Still here" in shown


async def test_a_fault_in_drawing_a_row_costs_only_that_row(broker, monkeypatch):
    monkeypatch.setattr(formatting, "charge", lambda _: 1 / 0)
    for shown in await both_ways(broker, await log_of(broker, answer("Hello"), said("Still here"))):
        assert "Event 2 could not be shown" in shown and "Still here" in shown


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize("limit", [1, 2, 5])
@pytest.mark.slow
async def test_from_any_match_filling_the_gaps_gives_the_whole_conversation(broker, limit, forward):
    log = await log_of(broker, e.JobStarted(job="own", command="ls", by="person"))
    for turn in range(4):
        call = ToolCall(id=f"c{turn}", name="find", arguments={})
        await log.add(e.TurnStarted(), said("Go"), e.AssistantMessage(model="m", blocks=(call,), stop="tool_calls"))
        result = e.ToolResult(call=call.id, asked_in=log.state.seq, text="found")
        await log.add(result, answer("Done"), e.TurnEnded(reason="done"))
    await log.add(e.JobEnded(job="own", outcome="exit 0", output="listed"))
    pages = Paginator(history(broker, log), SITE, limit)

    def rows(page):
        return re.findall(r'data-seq="\d+"|id="resources"|class="call(?: job)? \w+', page)

    whole = rows(await pagination.render(history(broker, log), SITE, limit=60))
    assert whole.count('class="call done') == 4 and 'class="call job done' in whole
    for at in range(1, log.state.seq + 2):
        page = str(await pagination.render(history(broker, log), SITE, limit=limit, at=at))
        while gap := re.search(r'<div class="gap" data-back="(.*?)".*?</div>', page, re.DOTALL):
            edges = {name: int(seq) for name, seq in parse_qsl(urlsplit(html.unescape(gap[1])).query)}
            page = page.replace(gap[0], await (pages.forward if forward else pages.back)(**edges))
        assert rows(page) == whole, at


async def test_a_match_in_the_folded_part_of_a_message_is_unfolded(broker):
    log = await log_of(broker, said("line\n" * 100 + "needle"))
    assert "needle" not in await pagination.render(history(broker, log), SITE, limit=60)
    assert "needle" in await pagination.render(history(broker, log), SITE, limit=60, at=2)


@pytest.mark.parametrize(("seq", "place"), [(1, 0), (2, 1), (3, 0)])
async def test_a_part_that_does_not_exist_is_not_found(broker, seq, place):
    log = await log_of(broker, answer("Hello"))
    with pytest.raises(NotFoundError):
        await lazy_parts.part(history(broker, log), SessionLinks("", log.id, "/work"), seq, place, None)


async def test_a_full_disk_is_shown_until_there_is_room(broker):
    log = await log_of(broker, e.TurnStarted())
    view = TabView(broker.queries, broker.catalogue, SITE)
    await view.content(e.Synced(seq=log.state.seq, status="working"), log.state)
    assert "The disk is full." in await view.content(e.Activity(kind="storage", reason="The disk is full."), log.state)
    assert "Working" in await view.content(e.Activity(kind=None), log.state)


async def test_an_approval_takes_allow_or_deny_and_shows_its_text_as_typed(broker):
    log = await log_of(broker, e.TurnStarted())
    asking, _ = log.prepare(e.Question(question="q", kind="approval", text="rm *a* <b>"))
    card = status.questions(SessionLinks("", log.id, "/work"), asking)
    assert re.findall(r'"value": "(\w+)"', card) == ["allow", "deny"]
    assert "rm *a* &lt;b&gt;" in card and "<textarea" not in card
