"""Firefox and WebKit against a real server. A test fails if a page logs an error."""

import threading

import pytest

from tests.support.modes import bash
from tests.support.provider import Call, Hold, Say, Think
from tests.support.waiting import wait
from tests.support.webdriver import ENTER, ESCAPE, Firefox, WebKit
from web.site import STATIC_FOLDER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SIZES = {"desktop": (1280, 800), "phone": (390, 800)}
ONLINE = "html[data-connection=online]"
# WebKit's driver gives no console, so every page's first script begins with this.
RECORD_ERRORS = """{
  const record = (text) => (sessionStorage.errors = `${sessionStorage.errors ?? ""}${location.pathname}: ${text}\\n`);
  addEventListener("error", ({ message, filename, lineno }) => record(`${message} at ${filename}:${lineno}`));
  addEventListener("unhandledrejection", ({ reason }) => record(`${reason} at ${reason?.stack}`));
  addEventListener("securitypolicyviolation", (it) => record(`${it.violatedDirective} at ${it.sourceFile}`));
  // htmx logs the requests that are cut off when a page is left.
  console.error = (...parts) => /htmx:error: (NetworkError|Load failed)/.test(parts[0]) || record(parts.join(" "));
}
"""
SERVE_AS_BOOT = """
import os
from starlette.staticfiles import StaticFiles
plain = StaticFiles.lookup_path
StaticFiles.lookup_path = lambda self, it: ({path!r}, os.stat({path!r})) if it == "js/boot.js" else plain(self, it)
"""
SETTLE = """
document.getAnimations().forEach((it) => it.effect.getTiming().iterations > 1 || it.finish());
const frame = () => new Promise(requestAnimationFrame);
return frame().then(frame).then(frame);
"""
SCROLLS_SIDEWAYS = """
return [...document.querySelectorAll("html, #main, .page")].some((it) => it.scrollWidth > it.clientWidth);
"""
FIELDS_THAT_IOS_ZOOMS_IN_ON = """
const fields = "textarea, select, input:not([type=checkbox], [type=radio], [type=file], [type=hidden])";
const isSmall = (it) => matchMedia("(pointer: coarse)").matches && parseFloat(getComputedStyle(it).fontSize) < 16;
return [...document.querySelectorAll(fields)].filter(isSmall).map((it) => it.cloneNode().outerHTML);
"""
ANSWER = """## Done

I wrote `notes.md`, with **two** changes:

- [x] a heading
- [ ] a [link](notes.md)

| File | Lines |
|---|--:|
| notes.md | 3 |

```python
print("a line that is too long for a phone, so that its box has to scroll sideways")
```
"""


@pytest.fixture
def app(unstarted, tmp_path):
    boot = tmp_path / "boot.js"
    boot.write_text(RECORD_ERRORS + (STATIC_FOLDER / "js/boot.js").read_text())
    unstarted.prelude = SERVE_AS_BOOT.format(path=str(boot))
    return unstarted.start()


@pytest.fixture(params=[Firefox, WebKit], ids=["firefox", "webkit"])
def browser(request, tmp_path):
    with request.param(tmp_path / "browser") as browser:
        browser.resize(*SIZES["desktop"])
        yield browser


def errors(browser):
    return browser.run("return sessionStorage.errors")


def say(browser, text):
    browser.click("#message")
    browser.type(text + ENTER)


def test_signing_in_a_turn_an_approval_a_killed_server_and_the_terminal(app, provider, browser):
    browser.goto(app.url)
    browser.click("[name=token]")
    browser.type(app.token + ENTER)
    browser.find(ONLINE)

    release = threading.Event()
    provider.script([Say("Half "), Hold(release), Say("and whole")])
    browser.click("#composer button", "Mode:")
    browser.click(":popover-open button", "Ask")
    say(browser, "hello")
    browser.find(".draft", "Half")
    release.set()
    browser.find(".answer:not(.draft)", "Half and whole")

    provider.script(bash("touch allowed"), Say("Touched"), bash("touch denied"), Say("Left alone"))
    browser.find("#session-head:not([data-is~=busy])")
    say(browser, "touch it")
    browser.click(".approval button", "Allow")
    browser.find(".answer:not(.draft)", "Touched")
    browser.find("#session-head:not([data-is~=busy])")
    say(browser, "again")
    browser.click(".approval [name=reason]")
    browser.type("not now" + ENTER)
    browser.find(".answer:not(.draft)", "Left alone")
    assert [path.name for path in app.workspace.iterdir()] == ["allowed"] and "not now" in provider.requests[-1].text

    browser.click("#show-panel")
    browser.click("[role=tab]", "Terminal")
    browser.click("#terminal .empty button", "New terminal")
    browser.find("#terminal .xterm.focus")
    browser.type("expr 4000 / 32" + ENTER)
    browser.find(".xterm-rows", "125")

    provider.script(Say("Back again"))
    browser.find("#session-head:not([data-is~=busy])")
    browser.run("document.body.dataset.isSamePage = 'yes'")
    app.crash()
    browser.find("html[data-connection=offline]")
    browser.find("#terminal .state", "Reconnecting")
    say(browser, "sent while offline")
    browser.find("#pending li", "sent while offline")
    app.start()
    browser.find("[data-is-same-page] .answer:not(.draft)", "Back again")
    assert browser.run("return document.querySelectorAll('#thread .prompt').length") == 4
    browser.find("#terminal .state:empty")
    browser.click("#terminal .screen")
    browser.type("expr 4000 / 16" + ENTER)
    browser.find(".xterm-rows", "250")
    browser.find(".xterm-rows", "125")

    # The Back button may bring a page that the browser has kept, which then has to catch up.
    [session] = app.get("/api/sessions")["sessions"]
    browser.click("#sidebar a", "Settings")
    browser.find(".settings")
    command = {"id": "meanwhile", "type": "prompt", "text": "sent from elsewhere"}
    assert app.http.post(f"/api/sessions/{session['id']}/commands", json=command).is_success
    browser.back()
    browser.find(f"{ONLINE} .prompt", "sent from elsewhere")
    assert not errors(browser)

    browser.run("document.dispatchEvent(new CustomEvent('moorage:event'))")  # Its listeners need a `detail`.
    wait(lambda: errors(browser))  # So an error would have been noticed.


def test_every_page_opens_and_fits_a_desktop_and_a_phone(app, provider, browser, tmp_path):
    """It leaves a picture of each in its folder."""
    write = Call("write", path="notes.md", content="# Notes\n\nTea, then *toast*.\n")
    provider.script([Think("A file, then."), write, bash("ls -l")], Say(ANSWER), bash("rm notes.md"))
    done, asking = app.session(), app.session(mode="ask")
    done.ask("Write the notes")
    asking.send("prompt", text="Tidy up")
    asking.until("question")
    shared = app.http.post(f"{done.path}/shares", json={}).json()["url"]
    browser.goto(f"{app.url}/?token={app.token}")
    browser.find(ONLINE)

    def check(name, selector, text=""):
        browser.find(selector, text)
        for size, (width, height) in reversed(SIZES.items()):
            browser.resize(width, height)
            browser.run(SETTLE)
            browser.screenshot(tmp_path / f"{name}-{size}.png")
            assert not browser.run(SCROLLS_SIDEWAYS), f"{name} scrolls sideways on a {size}"
            assert browser.run(FIELDS_THAT_IOS_ZOOMS_IN_ON) == []

    check("home", ".welcome")
    for path, selector, text in [
        ("settings", ".settings .item", ""),
        ("inbox", ".approval", "rm notes.md"),
        ("schedules", f"{ONLINE} .page", ""),
        ("skills", f"{ONLINE} .page", ""),
    ]:
        browser.goto(f"{app.url}/{path}")
        check(path, selector, text)
    browser.goto(shared)
    check("shared", ".guest table")
    browser.goto(f"{app.url}/s/{done.id}")
    check("session", f"{ONLINE} .answer table")
    browser.click(".topbar button", "Menu")
    browser.click(":popover-open button", "Share")
    check("dialog", "#share [name=create]:enabled")
    browser.type(ESCAPE)
    browser.click("#show-changes")
    check("changes", "#changes-view", "notes.md")
    browser.click("[role=tab]", "Files")
    browser.click("#files-body .menu-item", "notes.md")
    check("files", "#files-view", "toast")
    browser.click("[role=tab]", "Terminal")
    browser.click("#terminal .empty button", "New terminal")
    browser.find("#terminal .xterm.focus")
    browser.type("ls -l" + ENTER)
    check("terminal", ".xterm-rows", "notes.md")
    assert not errors(browser)


def test_what_browsers_do_differently(app, provider, browser):
    provider.script(Say("An answer to copy"), bash("touch never"))
    session = app.session(mode="ask")
    session.ask("A long message\n" * 200)
    browser.goto(f"{app.url}/s/{session.id}?token={app.token}")
    browser.find(ONLINE)

    # WebKit lets a page copy only during the click, and a long text has to be fetched first.
    browser.click(".copy[data-from]")
    browser.find(".copied[data-from]")
    browser.run("delete Navigator.prototype.clipboard")  # As over plain HTTP.
    browser.click("footer .copy")
    browser.find("footer .copied")

    # WebKit resolves a second import of a module while the first still waits at a top-level `await`.
    browser.run("""
        const press = () => document.querySelector("#main-menu [data-action=export]").click();
        new MutationObserver(press).observe(document.head, { childList: true });
        press();
    """)
    browser.find("#export a[href]")
    browser.type(ESCAPE)
    assert not browser.run("return document.querySelector('#toasts').textContent")

    # A field grows with its text, also without `field-sizing`.
    session.send("prompt", text="Ask me")
    browser.click(".approval [name=reason]")
    browser.type("several words " * 12)
    assert browser.run("const it = document.activeElement; return it.value && it.scrollHeight <= it.clientHeight + 1")
    assert not errors(browser)
