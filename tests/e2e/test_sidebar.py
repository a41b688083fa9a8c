import re
import threading
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.conversation import until
from tests.support.pages import button, choose, listed, message_box, row, titled, visit
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.server import Moorage

PAGE = 20


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider):
    with Moorage(tmp_path_factory.mktemp("sidebar"), shared_provider) as app:
        app.env["MOORAGE_SESSION_LIST_LIMIT"] = str(PAGE)
        yield app.start()


@pytest.fixture(autouse=True)
def no_sessions(shared_app):
    for archived in (False, True):
        for session in shared_app.get("/api/sessions", limit=100, archived=archived)["sessions"]:
            shared_app.http.delete(f"/api/sessions/{session['id']}")


def test_every_tab_follows_a_session_through_its_states(page, shared_app, shared_provider):
    tabs = [visit(page), visit(page.context.new_page())]
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    session, go_on = titled(shared_app, "<i>Mine</i>"), threading.Event()

    def shows(sign):
        for tab in tabs:
            expect(row(tab, session).get_by_role("img")).to_have_accessible_name(sign)

    shared_provider.script([Hold(go_on), Call("ask", question="Which?")], Say("Done"), Fail(401, "Bad key"))
    session.send("prompt", text="Go")
    shows("Working")
    go_on.set()
    shows("Waiting for you")
    session.send("answer", question=session.until("question")[-1]["data"]["question"], value="That")
    shows("Finished, unread")
    session.send("prompt", text="Again")
    shows("Failed")
    expect(listed(page)).to_have_text(["Today", "<i>Mine</i>"])
    expect(page.get_by_text("No sessions yet")).to_be_hidden()


def test_activity_moves_a_session_up_and_a_title_does_not(page, shared_app):
    first, second = titled(shared_app, "First"), titled(shared_app, "Second")
    visit(page)
    row(page, first).get_by_role("link").focus()
    first.ask("Go")
    expect(listed(page)).to_have_text(["Today", "First", "Second"])
    expect(row(page, first).get_by_role("link")).to_be_focused()
    shared_app.http.patch(second.path, json={"title": "Renamed"})
    expect(listed(page)).to_have_text(["Today", "First", "Renamed"])


@pytest.mark.parametrize(("days", "heading"), [(1, "Yesterday"), (3, "%A"), (400, "%B %-d, %Y")])
@pytest.mark.slow
def test_sessions_are_grouped_by_the_viewers_day(new_page, shared_app, days, heading):
    zone = "Pacific/Kiritimati"
    made = datetime.fromisoformat(shared_app.get(titled(shared_app, "Old").path)["active_at"]).astimezone(
        ZoneInfo(zone)
    )
    page = new_page(shared_app, timezone_id=zone)
    page.clock.set_fixed_time(made.replace(hour=0, minute=1) + timedelta(days=days))
    expect(listed(visit(page))).to_have_text([made.strftime(heading), "Old"])


def test_a_row_is_renamed_pinned_archived_and_restored(page, shared_app):
    session, _ = titled(shared_app, "Old name"), titled(shared_app, "Other")
    visit(page)
    choose(page, "Rename", session)
    expect(page.get_by_label("Title", exact=True)).to_have_value("Old name")
    page.keyboard.type("New name\n")
    expect(listed(page)).to_have_text(["Today", "Other", "New name"])
    choose(page, "Pin", session)
    expect(listed(page)).to_have_text(["Pinned", "New name", "Today", "Other"])
    choose(page, "Archive", session)
    expect(listed(page)).to_have_text(["Today", "Other"])
    button(page, "Undo").click()
    choose(page, "Unpin", session)
    expect(listed(page)).to_have_text(["Today", "Other", "New name"])
    choose(page, "Archive", session)
    page.get_by_label("Show archived sessions").check()
    expect(listed(page)).to_have_text(["Today", "New name"])
    choose(page, "Restore", session)
    expect(page.get_by_text("Nothing archived")).to_be_visible()
    assert shared_app.get(session.path)["archived"] is False


def test_a_refused_title_stays_in_its_dialog_with_the_reason(page, shared_app, problems):
    problems.allow("status of 400")
    visit(page, f"/s/{titled(shared_app, 'Kept').id}")
    button(page, "Kept").click()
    page.keyboard.type("  \n")
    expect(page.get_by_role("dialog")).to_contain_text("The title is empty.")
    page.keyboard.type("Better\n")
    expect(page).to_have_title("Better · Moorage")
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.slow
def test_deleting_asks_first_and_sends_every_tab_of_the_session_home(page, shared_app):
    session = titled(shared_app, "Doomed")
    other = visit(page.context.new_page(), f"/s/{session.id}")
    visit(page, f"/s/{session.id}").bring_to_front()
    choose(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Doomed")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert shared_app.http.get(session.path).status_code == 200
    choose(page, "Delete")
    button(page.get_by_role("dialog"), "Delete").click()
    for tab in (page, other):
        expect(tab.get_by_text("No sessions yet")).to_be_visible()
        expect(tab).to_have_url("/")
    assert shared_app.http.get(session.path).status_code == 404


@pytest.mark.slow
def test_pages_load_on_scrolling_and_outlast_moving_between_sessions(page, shared_app):
    sessions = [titled(shared_app, f"Session {number}") for number in range(2 * PAGE + 5)]
    page.set_viewport_size({"width": 1280, "height": 500})
    visit(page)
    rows, scroller = page.locator("#session-list .row"), page.locator("#session-scroller")
    expect(rows).to_have_count(PAGE)
    shared_app.http.patch(sessions[1].path, json={"title": "Beyond the page"})
    for count in (2 * PAGE, len(sessions)):
        scroller.evaluate("list => list.scrollTop = list.scrollHeight")
        expect(rows).to_have_count(count)
    shared_app.http.patch(sessions[2].path, json={"title": "Loaded by now"})
    expect(row(page, sessions[2]).locator(".title")).to_have_text("Loaded by now")
    row(page, sessions[0]).scroll_into_view_if_needed()
    scrolled = scroller.evaluate("list => list.scrollTop")
    with page.expect_response("**/sidebar?*"):
        row(page, sessions[0]).get_by_role("link").click()
    expect(row(page, sessions[0]).get_by_role("link")).to_have_attribute("aria-current", "page")
    expect(rows).to_have_count(len(sessions))
    assert scroller.evaluate("list => list.scrollTop") == scrolled > 0
    page.keyboard.press("Alt+ArrowUp")
    expect(page).to_have_title("Beyond the page · Moorage")
    page.go_back()
    expect(page).to_have_title("Session 0 · Moorage")
    expect(row(page, sessions[0])).to_be_in_viewport()


@pytest.mark.slow
def test_a_tall_window_fills_itself(page, shared_app):
    sessions = [shared_app.session() for _ in range(2 * PAGE + 1)]
    page.set_viewport_size({"width": 1280, "height": 3000})
    expect(visit(page).locator("#session-list .row")).to_have_count(len(sessions))
    expect(button(page, "Older sessions")).to_have_count(0)


def test_the_workspace_filter_holds_for_news_too(page, shared_app, tmp_path):
    titled(shared_app, "Here")
    visit(page)
    titled(shared_app, "There", workspace=str(tmp_path))
    page.get_by_label("Filter by workspace").select_option(label=tmp_path.name)
    expect(listed(page)).to_have_text(["Today", "There"])
    titled(shared_app, "Here again")
    titled(shared_app, "There again", workspace=str(tmp_path))
    expect(listed(page)).to_have_text(["Today", "There again", "There"])


def marked_in_view(page):
    return page.evaluate("""() => [...CSS.highlights.get("match")].filter((range) => {
      const { x, y, height } = range.getBoundingClientRect();
      return document.elementFromPoint(x + 2, y + height / 2)?.contains(range.startContainer);
    }).map(String)""")


@pytest.mark.slow
def test_search_shows_a_snippet_as_one_types_and_opens_at_the_match(page, shared_app, shared_provider):
    session, _ = titled(shared_app, "Long"), titled(shared_app, "Other")
    deep_inside = Call("bash", command="seq 300; printf '\\033[31mCrème\\033[0m (%s)\\n' brûlée; seq 300")
    shared_provider.script(Say("Look in `<b>foo_bar.py` in Zürich"), deep_inside, Say("filler\n\n" * 200))
    session.ask("Where?")
    session.ask("More")
    visit(page)
    page.keyboard.press("Control+Shift+F")
    page.keyboard.type("<b>foo_ba")
    expect(listed(page)).to_have_text(["Today", "Long"])
    expect(row(page, session).locator("mark")).to_have_text("<b>foo_ba")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(rf"/s/{session.id}\?at=\d+&"))
    expect(page.get_by_role("main").get_by_text("in Zürich")).to_be_in_viewport()
    assert marked_in_view(page) == ["<b>foo_ba"]
    expect(row(page, session).get_by_role("img")).to_have_count(0)
    expect(row(page, session).locator("mark")).to_have_text("<b>foo_ba")
    page.get_by_role("searchbox").fill("creme (brul")
    with page.expect_navigation():
        row(page, session).get_by_text("Crème (brûl").click()
    assert marked_in_view(page) == ["Crème (brûl"]
    page.get_by_role("searchbox").fill("数据库")
    expect(page.get_by_text("No session has “数据库”.")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(listed(page)).to_have_text(["Today", "Long", "Other"])


def test_the_list_catches_up_with_what_happened_while_it_was_offline(page, shared_app, problems):
    problems.allow_outage()
    gone, kept = titled(shared_app, "Gone"), titled(shared_app, "Kept")
    page.clock.install()
    visit(page)
    message_box(page).fill("a draft")
    page.context.set_offline(True)
    until(page, "!navigator.onLine")
    page.clock.fast_forward(5000)  # For so long a socket may take to show that it is alive.
    expect(page.get_by_text("Offline", exact=True)).to_be_visible()
    shared_app.http.delete(gone.path)
    shared_app.http.patch(kept.path, json={"pinned": True})
    titled(shared_app, "New")
    page.context.set_offline(False)
    expect(listed(page)).to_have_text(["Pinned", "Kept", "Today", "New"])
    expect(page.get_by_text("Offline", exact=True)).to_be_hidden()
    expect(message_box(page)).to_have_value("a draft")


def test_a_row_that_waited_for_a_slow_fetch_does_not_replace_a_later_one(page, shared_app):
    session, held, sockets = titled(shared_app, "First"), [], []

    def without_the_last_title(socket):
        sockets.append(socket)
        socket.connect_to_server().on_message(lambda frame: '"Third"' in frame or socket.send(frame))

    page.route_web_socket("**/api/ws*", without_the_last_title)
    visit(page).route("**/sidebar?*", lambda route: held.append(route) if not held else route.continue_())
    with page.expect_request("**/sidebar?*"):
        sockets[-1].send('{"type": "list_outdated", "data": {}}')
    shared_app.http.patch(session.path, json={"title": "Second"})
    expect(page.locator("#session-news")).to_contain_text("Second")
    shared_app.http.patch(session.path, json={"title": "Third"})
    sockets[-1].send('{"type": "list_outdated", "data": {}}')
    expect(row(page, session)).to_contain_text("Third")
    held[0].continue_()
    expect(page.locator("#session-news .row")).to_have_count(0)
    expect(row(page, session)).to_contain_text("Third")


def test_a_list_that_could_not_be_fetched_is_fetched_again(page, shared_app, problems):
    problems.allow("net::ERR_FAILED")
    session, failed, sockets = titled(shared_app, "First"), [], []

    def without_the_new_title(socket):
        sockets.append(socket)
        socket.connect_to_server().on_message(lambda frame: '"Second"' in frame or socket.send(frame))

    page.route_web_socket("**/api/ws*", without_the_new_title)
    visit(page).route("**/sidebar?*", lambda route: failed.append(route) or route.abort(), times=1)
    shared_app.http.patch(session.path, json={"title": "Second"})
    sockets[-1].send('{"type": "list_outdated", "data": {}}')
    expect(row(page, session)).to_contain_text("Second")
    assert failed
