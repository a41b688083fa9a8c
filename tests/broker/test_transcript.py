from broker import events as e
from broker import transcript
from tests.support.harness import of
from tests.support.provider import Call


async def test_pages_cover_the_log_once_and_keep_calls_with_their_results(harness, chat, provider):
    for _ in range(4):
        provider.script([Call("read", path="."), Call("read", path="missing")])
        await chat.ask("look")
    state, before, pages = await chat.state(), None, []
    while not pages or before:
        page = await transcript.page(harness.broker.store, state, limit=2, before=before)
        asked = {call.id for answer in of(e.AssistantMessage, page.entries) for call in answer.calls}
        assert asked == {result.call for result in of(e.ToolResult, page.entries)}
        pages.insert(0, page.entries)
        before = page.older
    assert len(pages) == 6
    assert [entry.seq for page in pages for entry in page] == list(range(1, state.seq + 1))
