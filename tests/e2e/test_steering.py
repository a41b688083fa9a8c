"""What the person does to a turn, and what the page says of it."""

import json
import re
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.support.conversation import assert_same_as_reloaded, connected, say, until, visit
from tests.support.pages import button, hold_commands, message_box
from tests.support.provider import Call, Drop, Fail, Hold, Say
from tests.support.server import data_of
from tests.support.waiting import wait


def test_waiting_messages_are_edited_withdrawn_held_and_sent_on_in_any_tab(page, shared_session, shared_provider):
    shared_provider.script([Say("Half an ans"), Hold(threading.Event())])
    other = visit(page.context.new_page(), shared_session)
    say(visit(page, shared_session), "Start")
    expect(page.locator(".draft")).to_have_text("Half an ans")
    shared_session.send("steer", text="Not needed")
    shared_session.send("follow_up", text="\nThe <first> draft", id='an "odd" id')
    for tab in (other, page):
        expect(tab.locator(".waiting .label")).to_have_text(["Steering", "Queued"])

    page.locator(".waiting summary").last.click()
    editor = page.get_by_role("textbox", name="The waiting message")
    expect(editor).to_have_value("\nThe <first> draft")
    expect(editor).to_be_focused()
    editor.fill("The second draft")
    other.get_by_role("button", name="Withdraw").first.click()
    expect(page.locator(".waiting")).to_have_count(1)
    expect(editor).to_have_value("The second draft")
    editor.press("Enter")
    expect(editor).to_be_hidden()
    for tab in (other, page):
        expect(tab.locator(".waiting .subject")).to_have_text("The second draft")

    page.locator(".waiting summary").click()
    expect(editor).to_have_value("The second draft")
    editor.press("Escape")
    expect(editor).to_be_hidden()
    expect(page.locator("#activity")).to_contain_text("Working")

    shared_session.send("abort")
    expect(page.locator(".answer[data-seq]")).to_contain_text("Half an ans Cut short")
    expect(page.locator(".remark")).to_contain_text("Stopped")
    expect(page.locator(".waiting .label")).to_have_text("Held")
    assert_same_as_reloaded(other, shared_session)
    other.get_by_role("button", name="Send it").click()
    expect(page.locator(".bubble")).to_have_text(["Start", "The second draft"])
    expect(page.locator("#dock")).to_be_hidden()


@pytest.mark.slow
def test_a_message_waits_while_it_is_edited_and_the_edit_is_never_lost(page, shared_session, shared_provider):
    go_on = threading.Event()
    shared_provider.script([Say("Begun"), Hold(go_on)])
    shared_session.send("prompt", text="Start")
    for text in ("One", "Two"):
        shared_session.send("follow_up", text=text)
    other = visit(page.context.new_page(), shared_session)
    editor = visit(page, shared_session).get_by_role("textbox", name="The waiting message")
    labels = other.locator(".waiting .label")
    page.locator(".waiting summary").first.click()
    expect(labels).to_have_text(["Being edited", "Queued"])
    editor.press("Escape")
    expect(labels).to_have_text(["Queued", "Queued"])

    page.keyboard.press("Enter")
    editor.fill("One, mended")
    expect(labels).to_have_text(["Being edited", "Queued"])
    go_on.set()
    shared_session.until("turn_ended")
    page.reload()
    expect(editor).to_have_value("One, mended")
    page.locator(".waiting summary").last.click()
    editor.nth(1).fill("Two, too late")
    editor.first.press("Enter")
    expect(labels).to_have_text(["Being edited"])
    button(other, "Release").click()
    expect(page.locator(".bubble")).to_have_text(["Start", "One, mended", "Two"])
    expect(message_box(page)).to_have_value("Two, too late")
    expect(message_box(other)).to_have_value("")


def double_click(page, control, between):
    """The second click comes in the very frame in which `between`, a condition, starts to hold."""
    control.click(delay=10)
    until(page, between)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


@pytest.mark.slow
def test_a_second_click_does_not_land_on_what_has_moved_under_the_pointer(page, shared_session, shared_provider):
    shared_provider.script([Call("ask", question=text, choices=["Yes", "No"]) for text in ("Tea?", "Milk?")])
    page.clock.install()
    message_box(visit(page, shared_session)).fill("Go")
    page.clock.set_fixed_time(now := time.time())  # So the second click is quick, however slow the machine.

    double_click(page, button(page, "Send"), "document.querySelectorAll('.question').length == 2")
    for text in ("a", "b", "c"):
        shared_session.send("follow_up", text=text)
    expect(page.locator(".waiting")).to_have_count(3)
    double_click(page, button(page, "Withdraw").last, "document.querySelectorAll('.waiting').length == 2")
    double_click(page, button(page, "Yes").first, "document.querySelectorAll('.question').length == 1")
    say(page, "/pin")  # Commands go in order, so any that a second click made has arrived before the next.
    page.keyboard.press("Control+.")
    events = shared_session.finished()
    assert [len(data_of(kind, events)) for kind in ("message_withdrawn", "answered", "abort_requested")] == [1, 1, 1]

    page.clock.set_fixed_time(now + 1)
    for left in (1, 0):
        button(page, "Withdraw").last.press("Enter")
        expect(page.locator(".waiting")).to_have_count(left)


@pytest.mark.slow
def test_answering_one_question_leaves_what_is_typed_into_another(page, shared_session, shared_provider):
    shared_provider.script([Call("ask", question="Which?", choices=["It's <A>", "B"]), Call("ask", question="Why?")])
    other = visit(page.context.new_page(), shared_session)
    say(visit(page, shared_session), "Ask")
    expect(page.locator(".question")).to_have_count(2)
    expect(page.locator("#activity")).to_contain_text("Waiting for you")
    why = page.locator(".question", has_text="Why?").get_by_role("textbox")
    why.fill("Because")
    other.get_by_role("button", name="It's <A>").click()
    expect(page.locator(".question")).to_have_count(1)
    expect(why).to_be_focused()
    why.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    page.keyboard.type(" I say so")
    page.keyboard.press("Enter")
    expect(other.locator(".call .bubble")).to_have_text(["It's <A>", "Because I say so"])
    expect(other.locator("#activity")).to_be_empty()
    assert_same_as_reloaded(other, shared_session)


def test_a_reply_in_the_composer_answers_the_open_question(page, shared_session, shared_provider):
    shared_provider.script(Call("ask", question="Which folder?"))
    say(visit(page, shared_session), "Ask")
    expect(page.locator(".question")).to_be_visible()
    expect(page.get_by_role("radio", name="Steer")).to_be_checked()
    expect(page.get_by_role("checkbox", name="Send as the answer")).to_be_checked()
    message_box(page).fill("/srv/www")
    page.reload()
    connected(page)
    message_box(page).press("Enter")
    assert [each["value"] for each in data_of("answered", shared_session.finished())] == ["/srv/www"]
    expect(page.locator("#message")).to_have_value("")


def test_an_answer_from_the_composer_keeps_what_was_typed_into_the_card(page, shared_session, shared_provider):
    shared_provider.script(Call("ask", question="Which folder?"))
    requests = hold_commands(page, "answer")
    say(visit(page, shared_session), "Ask")
    page.get_by_role("textbox", name="Your answer").fill("Half a thought")
    say(page, "/srv/www")
    wait(lambda: page.title() and requests)
    response = requests[0].fetch()  # The event reaches the page before the response does.
    expect(page.get_by_text("What you typed is in the")).to_be_visible()
    requests[0].fulfill(response=response)
    expect(message_box(page)).to_have_value("Half a thought")


@pytest.mark.slow
def test_a_message_begun_before_a_question_steers_and_a_half_typed_answer_is_kept(
    page, shared_session, shared_provider
):
    go_on = threading.Event()
    shared_provider.script([Hold(go_on), Call("ask", question="Delete it all?")])
    say(visit(page, shared_session), "Go")
    page.keyboard.type("yes, and use tabs")
    go_on.set()
    expect(page.get_by_role("checkbox", name="Send as the answer")).not_to_be_checked()
    expect(page.locator(".question")).to_be_visible()
    page.keyboard.press("Enter")
    events = shared_session.until("message_queued")
    assert data_of("message_queued", events)[0]["delivery"] == "steer" and not data_of("answered", events)

    answer = page.get_by_role("textbox", name="Your answer")
    answer.fill("Only the old")
    page.reload()
    expect(answer).to_have_value("Only the old")
    shared_session.send("abort")
    expect(message_box(page)).to_have_value("Only the old")


def test_a_paused_turn_says_so_and_goes_on_with_resume(page, shared_session, shared_provider):
    go_on = threading.Event()
    shared_provider.script([Say("First"), Hold(go_on), Call("find", pattern="*")], Say("Second"))
    say(visit(page, shared_session), "Go")
    expect(page.locator(".draft")).to_have_text("First")
    shared_session.send("pause")
    go_on.set()
    expect(page.locator(".call.queued")).to_be_visible()
    expect(page.locator("#activity")).to_contain_text(re.compile(r"Paused\s+· [1-9]\d* s"))
    page.locator("#activity").get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Second")).to_be_visible()


@pytest.mark.slow
def test_a_retry_shows_its_reason_and_counts_down_on_a_device_whose_clock_is_wrong(
    page, shared_session, shared_provider
):
    page.add_init_script("{ const now = Date.now; Date.now = () => now() + 3_600_000; }")
    shared_provider.script([Say("Half"), Drop()], Fail(429, "Slow down", {"retry-after": "55"}))
    say(visit(page, shared_session), "Go")
    expect(page.locator("#activity")).to_contain_text("Slow down")
    countdown = page.locator("[data-until]")
    expect(countdown).to_have_text(re.compile(r"^[1-6]\d s$"))
    expect(countdown).not_to_have_text(countdown.text_content())
    expect(page.locator(".answer[data-seq]")).to_contain_text("Half Interrupted")
    page.reload()
    expect(page.locator("#activity")).to_contain_text("Retrying in")
    shared_session.send("abort")
    expect(page.locator("#activity")).to_be_empty()


@pytest.mark.slow
def test_only_the_latest_failure_offers_retry(page, shared_session, shared_provider):
    shared_provider.script(Fail(401, "Wrong key"), Fail(401, "Wrong key"), Say("At last"))
    say(visit(page, shared_session), "Go")
    retry = page.get_by_role("button", name="Retry")
    retry.click()
    expect(page.locator(".failure")).to_contain_text(["Wrong key", "Wrong key"])
    expect(retry).to_have_count(1)
    assert_same_as_reloaded(page, shared_session)
    retry.click()
    expect(page.get_by_text("At last")).to_be_visible()
    expect(retry).to_have_count(0)


def test_compaction_shows_as_it_happens_and_leaves_the_history(page, shared_session, shared_provider, monkeypatch):
    go_on = threading.Event()
    for text in ("First " * 300, "Second"):
        shared_session.ask(text)
    monkeypatch.setattr(shared_provider, "side", lambda _: [Hold(go_on), Say("The **gist**")])
    visit(page, shared_session)
    shared_session.send("compact")
    expect(page.locator("#activity")).to_contain_text("Compacting")
    go_on.set()
    expect(page.locator("#activity")).to_be_empty()
    shared_session.send("configure", model="anthropic-messages/m")
    expect(page.locator(".remark")).to_have_text("Switched to m")
    assert_same_as_reloaded(page, shared_session)
    page.locator(".compacted summary").click()
    expect(page.locator(".compacted strong")).to_have_text("gist")
    expect(page.locator(".bubble")).to_have_count(2)


@pytest.mark.slow
def test_an_answer_shows_its_cost_and_a_cap_asks_before_the_next(unstarted, provider, new_page):
    cost = {"input": 1000, "output": 1000, "cacheRead": 100, "cacheWrite": 0}
    (unstarted.home / "models.json").write_text(json.dumps(provider.models_json(name="Dear", cost=cost)))
    provider.cached = 500
    app = unstarted.start()
    assert app.http.put("/api/spending/caps", json={"session": 0.01}).is_success
    session = app.session()
    [answer] = data_of("assistant_message", session.ask("One"))
    page = visit(new_page(app), session)
    expect(page.locator("footer.charge")).to_have_text(
        re.compile(rf"Dear · [\d.k]+ in \(500 cached\) · \d+ out · \${answer['cost']:.2f}")
    )
    say(page, "Two")
    page.get_by_role("group", name="Continue spending?").get_by_role("button", name="Allow").click()
    expect(page.locator("footer.charge")).to_have_count(2)


@pytest.mark.slow
def test_the_question_about_an_unknown_price_links_to_its_form(app, page):
    assert app.http.put("/api/spending/caps", json={"session": 5}).is_success
    session = app.session()
    say(visit(page, session), "Go")
    page.get_by_role("link", name="Enter the price").click()
    expect(page.get_by_label("Input", exact=True)).to_be_focused()
    for key in ("1", "Tab", "2", "Enter"):
        page.keyboard.press(key)
    assert data_of("assistant_message", session.until("assistant_message"))[0]["cost"] > 0
    expect(page.locator("footer.charge")).to_contain_text("$")  # It is back in the session.
