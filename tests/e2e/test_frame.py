"""What holds on every page: signing in, themes, the keyboard, the phone, accessibility and weight."""

import gzip
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, choose, message_box, row, say, titled, visit
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.server import data_of

WEIGHT_LIMIT = 100_000
BACKGROUND = "getComputedStyle(document.body).backgroundColor"
WHITE = "rgb(255, 255, 255)"
# What a browser withholds from a page that comes over plain HTTP from another machine.
PLAIN_HTTP = """
delete Crypto.prototype.randomUUID; delete Crypto.prototype.subtle; delete Navigator.prototype.clipboard;
delete Navigator.prototype.serviceWorker; delete Navigator.prototype.locks; delete window.Notification;
"""


def test_signing_in_leads_to_the_page_that_was_asked_for_and_signing_out_ends_it(new_page, shared_app, problems):
    problems.allow("status of 401")
    session, page = titled(shared_app, "Mine"), new_page(shared_app, signed_in=False)
    page.goto(f"/s/{session.id}")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That is not the token.")
    page.get_by_label("Token").fill(shared_app.token)
    button(page, "Sign in").click()
    expect(page).to_have_title("Mine · Moorage")
    choose(page, "Sign out")
    expect(page).to_have_title("Sign in · Moorage")
    page.goto("/")
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_missing_session_has_a_page_that_leads_back(page, problems):
    problems.allow("status of 404")
    page.goto("/s/nosuchsession")
    expect(page.get_by_text("There is no such session.")).to_be_visible()
    page.get_by_role("link", name="Back to Moorage").click()
    expect(message_box(page)).to_be_focused()


@pytest.mark.slow
def test_a_named_server_under_a_sub_path_with_no_model_says_how_to_add_one(unstarted, new_page):
    (unstarted.home / "models.json").unlink()
    del unstarted.env["MOORAGE_MODEL"]
    unstarted.env |= {"MOORAGE_TITLE": "Dock <1>", "MOORAGE_PUBLIC_URL": f"{unstarted.url}/agent"}
    page, asked = new_page(unstarted.start(), base_url=f"{unstarted.url}/agent/"), []
    page.on("request", lambda request: asked.append(request.url))
    expect(visit(page, "./")).to_have_title("Dock <1>")
    expect(page.get_by_role("main")).to_contain_text(re.compile("add a model", re.IGNORECASE))
    manifest = page.request.get(page.locator("link[rel=manifest]").get_attribute("href")).json()
    assert (manifest["name"], manifest["start_url"], manifest["display"]) == ("Dock <1>", "/agent/", "standalone")
    assert [page.request.get(icon["src"]).headers["content-type"] for icon in manifest["icons"]] == ["image/png"] * 2
    say(page, "!echo moored")
    expect(page).to_have_url(re.compile(r"/agent/s/\w+$"))
    page.get_by_role("searchbox").fill("moored")
    expect(page.locator("#session-list mark")).to_have_text("moored")
    assert [url for url in asked if not url.startswith(f"{unstarted.url}/agent/")] == []


def test_everything_but_notifications_works_over_plain_http(page, shared_session):
    page.add_init_script(PLAIN_HTTP)
    say(visit(page, f"/s/{shared_session.id}"), "Hello")
    assert data_of("user_message", shared_session.finished())[0]["text"] == "Hello"
    button(page, "Menu").click()
    expect(button(page, "Keyboard shortcuts")).to_be_visible()
    expect(button(page, "Turn on notifications")).to_be_hidden()


def test_the_theme_follows_the_system_until_one_is_chosen_and_never_flashes(page):
    other = visit(page.context.new_page())
    page.bring_to_front()
    visit(page).emulate_media(color_scheme="dark")
    dark = page.evaluate(BACKGROUND)
    page.emulate_media(color_scheme="light")
    assert page.evaluate(BACKGROUND) == WHITE != dark
    button(page, "Menu").click()
    page.get_by_role("radio", name="Dark").check()
    expect(other.locator("body")).to_have_css("background-color", dark)
    # The theme is in place before the body is parsed, so before anything can be painted.
    page.add_init_script("""new MutationObserver(() => {
      if (document.body) window.firstTheme ??= document.documentElement.dataset.theme ?? "none";
    }).observe(document, { childList: true, subtree: true })""")
    page.reload()
    assert (page.evaluate("firstTheme"), page.evaluate(BACKGROUND)) == ("dark", dark)


@pytest.mark.slow
def test_the_palette_runs_actions_and_finds_sessions(page, shared_app):
    wanted, here = titled(shared_app, "Quokka habits"), titled(shared_app, "Here")
    visit(page, f"/s/{here.id}").keyboard.press("Control+k")
    chosen = page.get_by_role("dialog").get_by_role("option", selected=True)
    expect(chosen).to_contain_text("Quokka habits")
    page.keyboard.type("archive")
    expect(chosen).to_contain_text("Archive this session")
    page.keyboard.press("Enter")
    expect(page.locator("#session-status")).to_have_text("Archived")
    expect(message_box(page)).to_be_focused()
    page.keyboard.press("Control+k")
    page.keyboard.type("quokz")
    expect(page.get_by_text("No matches")).to_be_visible()
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/s/{wanted.id}")


@pytest.mark.slow
def test_the_keyboard_reaches_shortcuts_menus_and_the_sidebar(page, shared_app, shared_provider):
    session, press = titled(shared_app, "Keys"), page.keyboard.press
    shared_provider.script([Say("Begun"), Hold(threading.Event())])
    visit(page, f"/s/{session.id}").keyboard.type("?? Why\n")
    expect(page.locator("#thread")).to_contain_text("Begun")
    press("Control+.")
    assert data_of("turn_ended", session.finished())[0]["reason"] == "aborted"
    assert data_of("user_message", session.events())[0]["text"] == "? Why"
    button(page, "Menu").focus()
    press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    press("Escape")
    press("Enter")
    expect(button(page, "Rename")).to_be_focused()
    press("ArrowDown")
    press("Enter")
    expect(row(page, session)).to_have_attribute("data-is", re.compile(r"\bpinned"))
    expect(button(page, "Menu")).to_be_focused()
    page.keyboard.type("x?")
    expect(message_box(page)).to_have_value("x?")
    press("Control+b")
    page.reload()
    expect(page.get_by_role("navigation")).to_be_hidden()
    button(page, "Show the sessions").press("Enter")
    expect(button(page, "Hide the sessions")).to_be_focused()
    press("Control+Shift+O")
    expect(page).to_have_url("/")


@pytest.mark.slow
def test_a_phone_has_a_drawer_and_nothing_sticks_out(phone, shared_app, shared_provider):
    session = titled(shared_app, "W" * 200)
    shared_provider.script([Say("Begun"), Hold(threading.Event())])
    visit(phone)
    expect(phone.get_by_role("navigation")).to_be_hidden()
    button(phone, "Show the sessions").tap()
    phone.touchscreen.tap(380, 400)
    expect(phone.get_by_role("navigation")).to_be_hidden()
    button(phone, "Show the sessions").tap()
    row(phone, session).get_by_role("link").tap()
    expect(phone).to_have_url(f"/s/{session.id}")
    message_box(phone).fill("Go")
    button(phone, "Send").tap()
    expect(phone.locator("#thread")).to_contain_text("Begun")
    message_box(phone).fill("y" * 400)
    for name in ("Show the sessions", "Pause", "Menu", "Attach files", "Stop", "Send"):
        expect(button(phone, name)).to_be_in_viewport(ratio=1)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_composer_stays_above_a_keyboard_on_the_screen_whose_enter_makes_a_line(phone, shared_session):
    # As in Safari, the keyboard covers the page without making it shorter.
    visit(phone, f"/s/{shared_session.id}").evaluate("""() => {
      Object.defineProperty(visualViewport, "height", { value: 500 });
      visualViewport.dispatchEvent(new Event("resize"));
    }""")
    message_box(phone).press_sequentially("one\ntwo")
    place = button(phone, "Send").bounding_box()
    assert 400 < place["y"] + place["height"] <= 500
    button(phone, "Send").tap()
    assert data_of("user_message", shared_session.finished())[0]["text"] == "one\ntwo"
    expect(message_box(phone)).to_be_focused()


def test_a_toast_covers_no_control_and_shows_over_a_phone_s_panel(phone, shared_session):
    say(visit(phone, f"/s/{shared_session.id}"), "/pin it")
    toast = phone.locator(".toast")

    def lies_between(above, below):
        expect(toast).to_be_in_viewport(ratio=1)
        first, middle = phone.locator(above).bounding_box(), toast.bounding_box()
        end = phone.locator(below).bounding_box()["y"] if below else 844
        return first["y"] + first["height"] <= middle["y"] <= end - middle["height"]

    toast.hover()  # That keeps it.
    assert lies_between("#conversation", ".foot")
    button(phone, "Show the files").press("Enter")
    expect(phone.locator("#panel .toast")).to_be_visible()
    assert lies_between("#tab-files", None)


@pytest.mark.slow
def test_axe_finds_nothing_serious(new_page, shared_app, shared_provider, problems):
    problems.allow("status of 40[14]")
    failed, asking = titled(shared_app, "Failed one"), titled(shared_app, "Asking one")
    shared_provider.script(Fail(401, "Bad key"), Call("ask", question="Which?"))
    failed.ask("Look for a needle")
    asking.send("prompt", text="Go")
    asking.until("question")
    page = new_page(shared_app, signed_in=False)

    def check(shown):
        expect(shown).to_be_visible()
        assert serious_faults(page) == []

    page.goto("/signin?expired=1")
    check(page.get_by_role("alert"))
    visit(page, f"/?token={shared_app.token}").get_by_role("combobox", name="Workspace", exact=True).click()
    check(page.get_by_role("listbox"))
    visit(page, f"/s/{asking.id}").get_by_role("searchbox").fill("needle")
    message_box(page).fill("/")
    check(row(page, failed).locator("mark"))
    page.keyboard.press("Control+k")
    check(page.get_by_role("option", name="Failed one").first)
    page.keyboard.press("Escape")
    button(page, "Menu").click()
    check(button(page, "Delete"))
    button(page, "Delete").click()
    check(page.get_by_role("dialog"))
    page.goto("/s/nosuchsession")
    check(page.get_by_role("heading"))


def test_a_session_page_is_light_and_its_files_are_fetched_once(page, shared_session):
    responses = []
    page.on("response", lambda response: responses.append(response))
    visit(page, f"/s/{shared_session.id}")
    files = [response for response in responses if response.request.resource_type in ("script", "stylesheet")]
    assert any("htmx" in file.url for file in files)
    assert sum(len(gzip.compress(file.body())) for file in files) < WEIGHT_LIMIT
    assert all("immutable" in file.headers["cache-control"] for file in files)
