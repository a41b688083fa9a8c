import ipaddress
import re
import socket

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, visit
from tests.support.profiles import PHONE
from tests.support.provider import Say
from tests.support.server import data_of
from tests.support.terminals import ASKS_FOR_A_PASSWORD, files_with, terminal

PASSWORD = "damson-91"
PASTE = """(field, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
}"""

WAKE_A_MINUTE_LATER = """() => {
  const now = Date.now;
  Date.now = () => now() + 60_000;
  document.dispatchEvent(new Event("visibilitychange"));
  Date.now = now;
}"""


def own_address():
    """One that is not loopback, where a page has no secure context, if this machine has any."""
    found = (it.address for each in psutil.net_if_addrs().values() for it in each if it.family == socket.AF_INET)
    return next((each for each in found if not ipaddress.ip_address(each).is_loopback), "127.0.0.1")


def test_a_phone_answers_a_password_prompt_that_is_stored_nowhere(unstarted, provider, new_page):
    app = unstarted
    app.env |= {"MOORAGE_HOST": "0.0.0.0", "MOORAGE_LOG_LEVEL": "debug"}
    session, url = app.start().session(), f"http://{own_address()}:{app.port}"
    provider.script(
        terminal("open", "login", command=f"{ASKS_FOR_A_PASSWORD} -v", wait_for="Password:"),
        terminal("open", "other"),
        terminal("hand_over", "login", text="Enter the password."),
        Say("You are in."),
    )
    phone = new_page(app, signed_in=False, base_url=url, **PHONE)
    phone.goto(f"/?token={app.token}")
    expect(phone.locator("html")).to_have_attribute("data-connection", "online")
    visit(phone, f"/s/{session.id}")
    button(phone, "Show the files").tap()
    session.send("prompt", text="Sign in")
    button(phone.locator("#panel"), "Answer").tap()  # The panel covers the question.
    button(phone, "Take over").tap()
    phone.keyboard.type(f"{PASSWORD}\n")  # At once, while the tab is still loading.
    tab, screen = phone.locator("#tab-terminal"), phone.locator("#terminal .xterm-rows")
    expect(screen).to_contain_text("length 9")

    button(tab, "Enter a password").tap()
    phone.keyboard.type("one\n")
    expect(screen).to_contain_text("oneone")
    for key in ("Escape", "Up"):
        button(tab, key).tap()
    button(tab, "Paste").tap()
    tab.get_by_placeholder("Paste here").evaluate(PASTE, "pasted")
    expect(screen).to_contain_text("^[^[[Apasted")
    assert "pasted" in screen.locator("> div").nth(4).inner_text()  # Each password came with one Enter.
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert serious_faults(phone, include=["#panel"]) == []
    button(tab, "Ctrl").tap()
    phone.keyboard.type("c")
    expect(tab.get_by_role("status")).to_have_text("The program has ended.")

    button(tab, "Hand back").tap()
    assert "length 9, it was [hidden]" in data_of("tool_result", session.finished())[-1]["text"]
    assert files_with(app.root, PASSWORD) == []
    assert PASSWORD not in phone.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_the_person_opens_a_terminal_scrolls_back_and_closes_it(app, provider, session, page):
    visit(page, f"/s/{session.id}")
    button(page, "Show the files").click()
    page.get_by_role("tab", name="Terminal").click()
    button(page, "New terminal").click()
    screen = page.locator("#terminal .xterm-rows")
    expect(page.locator("#terminal textarea")).to_be_focused()
    page.keyboard.type("printf '\\e[38;2;200;0;0m'; seq -f 'row %g.' 3000; printf '\\e[0m'\n")
    expect(screen).to_contain_text("row 3000.")
    expect(screen.get_by_text("row 3000.")).to_have_css("color", "rgb(200, 0, 0)")
    provider.script(terminal("send", "shell", text="echo from the $((1 + 1))nd\n"), Say("Typed."))
    assert "row 3000." in data_of("tool_result", session.ask("Type"))[0]["text"]
    expect(screen).to_contain_text("from the 2nd")

    page.locator("#terminal .screen").hover()
    page.mouse.wheel(0, -100_000)
    expect(screen).to_contain_text("row 1.row 2.row 3.")
    page.keyboard.press("Shift+Tab")
    expect(button(page, "Close this terminal")).to_be_focused()
    page.keyboard.press("Enter")
    button(page.get_by_role("dialog"), "Close").click()
    expect(page.get_by_text("No terminal is open")).to_be_visible()


@pytest.mark.slow
def test_the_running_list_leads_to_a_terminal(app, provider, session, page):
    provider.script(*(terminal("open", name, command=f"echo in {name}; cat") for name in ("a", "b")), Say("Open."))
    session.ask("Open two")
    button(visit(page, f"/s/{app.session().id}"), "Show the files").click()
    page.get_by_role("tab", name="Running").click()
    page.get_by_role("link", name="Show a").click()
    screen = page.locator("#terminal .xterm-rows")
    expect(screen).to_contain_text("in a")
    page.get_by_role("tab", name="Running").click()
    button(page, "Show b").click()
    expect(screen).to_contain_text("in b")


@pytest.mark.slow
def test_a_terminal_connects_anew_when_the_phone_wakes(shared_session, phone):
    visit(phone, f"/s/{shared_session.id}")
    assert shared_session.app.http.post(f"{shared_session.path}/terminals", json={}).is_success
    button(phone, "Show the files").tap()
    phone.get_by_role("tab", name="Terminal").press("Enter")
    expect(phone.locator("#terminal .xterm-rows")).to_contain_text(re.compile("[$#]"))
    with phone.expect_websocket(lambda socket: "/terminals/" in socket.url):
        phone.evaluate(WAKE_A_MINUTE_LATER)
    phone.locator("#terminal textarea").focus()
    phone.keyboard.type("expr 4000 / 32\n")
    expect(phone.locator("#terminal .xterm-rows")).to_contain_text("125")
