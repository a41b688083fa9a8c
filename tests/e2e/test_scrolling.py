"""Long conversations: following the newest text, older pages, and opening at a match."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.conversation import FROM_THE_END, say, settled, until, visit
from tests.support.provider import Call, Hold, Say
from tests.support.server import Moorage

TURNS = 24
EVERY_PROMPT = [f"Prompt {number}" for number in range(TURNS)]


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider):
    with Moorage(tmp_path_factory.mktemp("shared"), shared_provider) as app:
        app.env["MOORAGE_MESSAGE_PAGE_LIMIT"] = "10"
        yield app.start()


@pytest.fixture(scope="module")
def long_session(shared_app, shared_provider):
    session = shared_app.session()
    for number, prompt in enumerate(EVERY_PROMPT):
        shared_provider.script(Call("find", pattern=f"needle-{number}"), Say("\n\n".join([f"Answer {number}"] * 14)))
        session.ask(prompt)
    return session


def test_it_opens_at_the_newest_and_loads_older_pages_without_a_jump(page, long_session):
    waiting = []
    page.route("**/messages?*", lambda route: waiting.append(route))
    visit(page, long_session)
    page.evaluate("scroller.style.overflowAnchor = 'none'")  # As in Safari.
    assert page.evaluate(FROM_THE_END) <= 1
    expect(page.locator(".prompt")).to_have_text(EVERY_PROMPT[-3:])
    while page.locator(".gap").count():
        page.evaluate("scroller.scrollTop = 0")
        while not waiting:
            settled(page)
        first = page.locator(".prompt").first.element_handle()
        place, shown = first.bounding_box(), page.locator(".prompt").count()
        waiting.pop().continue_()
        expect(page.locator(".prompt")).not_to_have_count(shown)
        assert first.bounding_box() == pytest.approx(place, abs=1)
    expect(page.locator(".prompt")).to_have_text(EVERY_PROMPT)
    expect(page.locator(".call.done")).to_have_count(TURNS)
    expect(page.locator("#resources")).to_have_count(1)


def test_it_opens_at_a_match_and_reads_on_to_the_newest(page, long_session):
    results = [event["seq"] for event in long_session.events() if event["type"] == "tool_result"]
    visit(page, long_session, f"?at={results[6]}")
    expect(page.locator(".match summary")).to_contain_text("needle-6")
    expect(page.locator(".match samp")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Jump to the latest")).to_be_visible()
    gap = "document.querySelector('.gap[data-forward]')"
    until(page, f"({gap}?.scrollIntoView({{ block: 'end' }}), !{gap})")
    prompts = page.locator(".prompt").all_text_contents()
    assert prompts == EVERY_PROMPT[-len(prompts) :]
    assert "Prompt 6" in prompts


def test_from_a_match_one_click_leads_to_the_newest(page, long_session):
    visit(page, long_session, "?at=3").get_by_role("button", name="Jump to the latest").click()
    expect(page.locator("footer.charge").last).to_be_in_viewport()
    expect(page.locator(".prompt").last).to_have_text(EVERY_PROMPT[-1])
    assert page.url.endswith(long_session.id)


@pytest.mark.slow
def test_it_follows_the_stream_until_the_person_scrolls_away(page, shared_session, shared_provider):
    second, third = threading.Event(), threading.Event()
    parts = [Say([f"{name} {number}\n\n" for number in range(60)]) for name in ("One", "Two", "Three")]
    shared_provider.script([parts[0], Hold(second), parts[1], Hold(third), parts[2]])
    say(visit(page, shared_session), "Go")
    jump = page.get_by_role("button", name="Jump to the latest")
    expect(page.get_by_text("One 59")).to_be_in_viewport()
    expect(jump).to_be_hidden()

    page.evaluate("scroller.scrollTop = 300")
    expect(jump).to_be_visible()
    second.set()
    expect(page.get_by_text("Two 59")).to_be_attached()
    settled(page)
    assert page.evaluate("scroller.scrollTop") == 300
    expect(page.locator(".activity")).to_be_in_viewport()

    jump.click()
    third.set()
    expect(page.locator("footer.charge")).to_be_in_viewport()
    expect(jump).to_be_hidden()

    page.evaluate("scroller.scrollTop = 0")
    expect(jump).to_be_visible()
    say(page, "And now?")
    expect(page.locator("footer.charge")).to_have_count(2)
    until(page, f"({FROM_THE_END})() <= 1")
