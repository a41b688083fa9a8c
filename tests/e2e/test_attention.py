"""A headless page always believes that it has the focus, and shows no notification, so a script stands in for both."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.pages import button, choose, row, titled, visit
from tests.support.provider import Call, Fail, Say
from tests.support.waiting import wait

DESK = """
window.isInFront = false;
document.hasFocus = () => isInFront;
window.notified = [];
window.Notification = class {
  static permission = "default";
  static requestPermission = async () => (Notification.permission = "granted");
  constructor(title, { body }) { notified.push(Object.assign(this, { text: `${title}: ${body}` })); }
  close() {}
};
"""
TO_FRONT = "isInFront = true; dispatchEvent(new Event('focus'))"
NOTIFIED = "notified.map(each => each.text)"


@pytest.fixture
def behind(page):
    page.context.add_init_script(DESK)
    return page


def test_a_turn_that_ends_unseen_shows_in_the_tab_until_it_is_looked_at(behind, shared_app):
    session = titled(shared_app, "Mine")
    visit(behind, f"/s/{session.id}")
    session.ask("Go")
    expect(behind).to_have_title("(1) Mine · Moorage")
    icon = behind.locator("link[rel=icon]")
    assert behind.request.get(icon.get_attribute("href")).ok
    expect(icon).to_have_attribute("href", re.compile("attention.svg$"))
    assert shared_app.get(session.path)["unread"] and behind.evaluate(NOTIFIED) == []
    behind.evaluate(TO_FRONT)
    expect(behind).to_have_title("Mine · Moorage")
    expect(icon).to_have_attribute("href", re.compile("icon.svg$"))
    expect(row(behind, session).get_by_role("img")).to_have_count(0)
    assert not shared_app.get(session.path)["unread"]


@pytest.mark.parametrize(
    ("reply", "news"),
    [(Say("Done"), "Finished"), (Fail(401, "Bad key"), "Failed"), (Call("ask", question="?"), "Waiting for you")],
)
def test_a_notification_tells_of_any_session_and_leads_to_it(behind, shared_app, shared_provider, reply, news):
    choose(visit(behind), "Turn on notifications")
    button(behind, "Menu").click()
    expect(button(behind, "Turn on notifications")).to_be_hidden()
    session = titled(shared_app, "Mine")
    shared_provider.script(reply)
    session.send("prompt", text="Go")
    assert wait(lambda: behind.evaluate(NOTIFIED)) == [f"Mine: {news}"]
    behind.evaluate("notified[0].onclick()")
    expect(behind).to_have_url(f"/s/{session.id}")


@pytest.mark.slow
def test_a_session_whose_earlier_rows_were_skipped_is_told_of_too(behind, shared_app):
    def skip_rows_until_the_end(socket):
        def pass_on(frame):
            if not frame.startswith('{"type":"sessions_changed"') or '"unread":true' in frame:
                socket.send(frame)

        socket.connect_to_server().on_message(pass_on)

    behind.route_web_socket(re.compile("/api/ws"), skip_rows_until_the_end)
    choose(visit(behind), "Turn on notifications")
    titled(shared_app, "Mine").send("prompt", text="Go")
    assert wait(lambda: behind.evaluate(NOTIFIED)) == ["Mine: Finished"]


@pytest.mark.slow
def test_nothing_is_told_of_old_news_or_of_a_session_that_another_tab_shows(behind, shared_app, shared_provider):
    old, watched, last = (titled(shared_app, title) for title in ("Old", "Watched", "Last"))
    old.ask("Go")
    choose(visit(behind), "Turn on notifications")
    visit(behind.context.new_page(), f"/s/{watched.id}").evaluate(TO_FRONT)
    shared_app.http.patch(old.path, json={"title": "Renamed"})
    shared_provider.script(Call("ask", question="?"))
    watched.send("prompt", text="Go")
    watched.until("question")
    last.ask("Go")
    assert wait(lambda: behind.evaluate(NOTIFIED)) == ["Last: Finished"]
