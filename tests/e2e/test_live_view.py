"""The live view of a real browser, on a server under a sub-path."""

import json
import struct
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.axe import serious_faults
from tests.support.browser import Site
from tests.support.conversation import say, visit
from tests.support.pages import button
from tests.support.profiles import PHONE
from tests.support.provider import Call
from tests.support.server import Moorage, data_of
from tests.support.waiting import wait
from tests.support.web import EXA_KEY, Exa

SIGN_IN = """<title>Sign <b>in</b></title><body bgcolor=blue style="height: 3000px" onscroll="fetch('/scrolled')">
<style>input { position: fixed; left: 0; width: 1000px; height: 190px }</style>
<form method=post action=/enter onsubmit="return confirm('Really <b>enter</b>?')">
<input name=user style="top: 0"><input name=password type=password style="top: 200px"><button hidden></button>
<select name=site style="position: fixed; top: 400px; width: 500px; height: 90px">
<option>Home<option>&lt;b>Work</select></form>
<input type=range value=0 style="top: 500px" onmousedown="fetch('/held')" onchange="fetch('/slid-' + value)">"""
BACKGROUND = "(canvas) => [...canvas.getContext('2d').getImageData(1200, 800, 1, 1).data].map((part) => part > 128)"
SOCKETS = """window.sockets = [];
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); sockets.push(this); if (window.isDown) this.close(); }
  send(message) { if (!this.isDead) super.send(message); }
}"""
BLUE, RED = [False, False, True, True], [True, False, False, True]


@pytest.fixture(scope="module")
def exa():
    with Exa() as exa:
        yield exa


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider, exa):
    with Moorage(tmp_path_factory.mktemp("shared"), shared_provider) as app:
        app.env |= {"MOORAGE_PUBLIC_URL": f"{app.url}/agent", "EXA_API_KEY": EXA_KEY, "EXA_BASE_URL": exa.url}
        yield app.start()


@pytest.fixture
def site():
    def enter(request):
        site.entered.append({name: value for name, [value] in parse_qs(request.body.decode()).items()})
        return ""

    def inbox(request):
        return "<title>Inbox</title><body bgcolor=red>" + "Three letters" * ("in=yes" in request.headers["cookie"])

    with Site() as site:
        site.entered = []
        site.page("/", SIGN_IN)
        site.page("/enter", enter, status=303, location="/inbox", set_cookie="in=yes")
        site.page("/inbox", inbox)
        yield site


@pytest.fixture
def watch(new_page, shared_app, shared_session):
    return lambda **options: visit(new_page(shared_app, base_url=f"{shared_app.url}/agent/", **options), shared_session)


def shows(view, colour):
    wait(lambda: view.locator("canvas").evaluate(BACKGROUND) == colour)


def on_screen(view, x, y):
    """Where a point of the agent's page is in the person's."""
    box = view.locator("canvas").bounding_box()
    return box["x"] + x * box["width"] / 1280, box["y"] + y * box["width"] / 1280


def touch(device, view, *steps):
    """Each step is a kind of event and where the fingers are."""
    events = [(kind, [dict(zip("xy", on_screen(view, *at), strict=True)) for at in points]) for kind, *points in steps]
    for kind, points in events:
        device.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})


def test_the_person_watches_signs_in_and_hands_back(watch, shared_app, shared_session, shared_provider, site):
    shared_provider.script(
        Call("browser", action="navigate", url=site.url),
        Call("browser", action="hand_over", text="Please sign in."),
        Call("browser", action="scrape"),
        "You have letters.",
    )
    page, sockets = watch(), []
    page.on("websocket", lambda socket: sockets.append(socket))
    say(page, "Read my letters")
    view, card = page.locator("#live-browser"), page.get_by_role("group", name="The agent needs you in the browser")
    expect(view.locator(".pane")).to_have_text("Sign <b>in</b>")
    expect(view.get_by_label("Address")).to_have_value(f"{site.url}/")
    expect(card).to_contain_text("Please sign in.")
    shows(view, BLUE)

    button(card, "Take over").click()
    expect(view.get_by_role("status")).to_have_text("You control the browser")
    page.mouse.click(*on_screen(view, 500, 100))
    page.keyboard.type("wrong")
    russian = {"type": "rawKeyDown", "key": "ф", "code": "KeyA", "modifiers": 2}
    page.context.new_cdp_session(page).send("Input.dispatchKeyEvent", russian)  # Ctrl+A, in that layout.
    page.keyboard.type("Zoë ?x")
    page.keyboard.press("Backspace")
    page.keyboard.press("Tab")
    page.keyboard.type("tYped-")
    page.context.grant_permissions(["clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('pAsted-密')")
    page.keyboard.press("Control+v")
    page.mouse.wheel(0, 300)
    wait(lambda: "/scrolled" in site.visits)
    page.keyboard.press("Enter")
    expect(view.locator(".asked")).to_contain_text("Really <b>enter</b>?")
    assert not serious_faults(page)
    button(view, "OK").click()
    shows(view, RED)
    assert site.entered == [{"user": "Zoë ?", "password": "tYped-pAsted-密", "site": "Home"}]

    button(view, "Hand back").click()
    events = shared_session.finished()
    assert "Three letters" in data_of("tool_result", events)[-1]["text"]
    expect(view.get_by_role("status")).to_have_text("Live")
    kept = [json.dumps(events), shared_app.log.read_text(), *(request.text for request in shared_provider.requests)]
    kept += [path.read_text("latin-1") for path in shared_app.home.glob("moorage.db*")]
    assert not any(secret in text for text in kept for secret in ("tYped", "pAsted"))

    [socket] = sockets
    assert f"/agent{shared_session.path}/screens/browser" in socket.url
    with socket.expect_event("close"):
        button(page, "Close the panel").click()


@pytest.mark.slow
def test_keys_reach_the_screen_however_early_and_never_the_composer(
    watch, shared_session, shared_provider, site, problems
):
    problems.allow_outage()
    form = """<form method=post action=/enter><input name=user>
    <input name=password type=password oninput="fetch('/has-' + value.length)"><button></button>"""
    shared_provider.script(
        Call("browser", action="navigate", url=site.page("/plain", form)),
        Call("browser", action="click", selector="[name=user]"),
        Call("browser", action="hand_over", text="Please sign in."),
    )
    shared_session.send("prompt", text="Sign in")
    shared_session.until("question")
    page, held = watch(), []
    page.add_init_script(SOCKETS)
    visit(page, shared_session)
    for late in ("**/live/index.js", "**/commands"):
        page.route(late, lambda route: held.append(route) if len(held) < 2 else route.continue_())
    button(page, "Take over").click()
    page.keyboard.type("me ?")
    page.keyboard.press("Tab")
    page.keyboard.type("first")
    wait(lambda: page.title() and len(held) == 2)
    script, command = sorted(held, key=lambda route: route.request.method)
    script.continue_()
    view = page.locator("#live-browser")
    expect(view.get_by_role("status")).to_have_text("Live")
    page.keyboard.type("-second")
    command.continue_()
    expect(view.get_by_role("status")).to_have_text("You control the browser")

    page.keyboard.type("-la")
    wait(lambda: "/has-15" in site.visits)
    page.evaluate("sockets.at(-1).isDead = true")  # The network has gone, and the page doesn't know yet.
    page.keyboard.type("st")
    page.evaluate("window.isDown = true, sockets.at(-1).close()")
    page.locator("#scroller").focus()
    page.keyboard.type("-again\n")
    page.evaluate("window.isDown = false")
    wait(lambda: site.entered)
    assert site.entered == [{"user": "me ?", "password": "first-second-last-again"}]

    shared_session.send("hand_back", screen="browser")
    expect(view.get_by_role("status")).to_have_text("Live")
    page.keyboard.type("late\n")
    expect(page.get_by_text("Take over the browser to type in it.")).to_be_visible()
    expect(page.locator("#message")).to_have_value("")
    assert not data_of("message_queued", shared_session.finished())


@pytest.mark.slow
def test_a_phone_opens_a_site_and_signs_in_while_another_viewer_watches(watch, shared_session, site):
    phone = watch(**PHONE)
    phone.locator("#show-panel").tap()
    phone.get_by_role("tab", name="Browser").tap()
    view = phone.locator("#live-browser")
    expect(view.get_by_text("No page is open")).to_be_visible()
    button(view, "Take over").tap()
    view.get_by_label("Address").fill(f"127.0.0.1:{site.port}")
    phone.keyboard.press("Enter")
    shows(view, BLUE)

    with screen(shared_session) as stalled:
        device = phone.context.new_cdp_session(phone)
        swipe = [("Start", (1100, 800)), ("Move", (1100, 600)), ("Move", (1100, 500)), ("End",)]
        wait(lambda: "/scrolled" in site.visits or touch(device, view, *swipe))  # A slow one counts as a hold.

        touch(device, view, ("Start", (100, 600)))
        wait(lambda: "/held" in site.visits)
        touch(device, view, ("Move", (600, 600)), ("Move", (1100, 600)), ("End",))
        wait(lambda: "/slid-100" in site.visits)

        touch(device, view, ("Start", (300, 100), (500, 100)), ("Move", (200, 100), (600, 100)), ("End",))
        wait(lambda: view.locator("canvas").bounding_box()["width"] == pytest.approx(2 * 390, abs=10))
        phone.touchscreen.tap(*on_screen(view, 400, 450))
        expect(view.get_by_role("group", name="Options").get_by_role("button")).to_have_text(["Home", "<b>Work"])
        button(view, "<b>Work").tap()
        expect(view.locator(".asked")).to_be_hidden()

        phone.touchscreen.tap(*on_screen(view, 700, 100))
        button(view, "Show the keyboard").tap()
        for word in ("t", "teh"):  # A phone's keyboard composes a word, and then corrects it.
            device.send("Input.imeSetComposition", {"text": word, "selectionStart": 9, "selectionEnd": 9})
        phone.keyboard.insert_text("the")
        phone.touchscreen.tap(*on_screen(view, 500, 300))
        phone.keyboard.insert_text("pin🔑")
        phone.keyboard.press("Enter")
        button(view, "OK").tap()
        shows(view, RED)
        assert site.entered == [{"user": "the", "password": "pin🔑", "site": "<b>Work"}]

        frames = []
        until(stalled, lambda message: "Inbox" in str(message["data"].get("panes")), frames)
        assert 1 <= len(frames) <= 2 and frames[0].startswith(struct.pack("!II", 1280, 900) + b"\xff\xd8")

    button(view, "Close the browser").tap()
    button(view, "Close").tap()
    expect(view.get_by_text("No page is open")).to_be_visible()


def screen(session, query="", signed_in=True, **options):
    headers = {"Authorization": f"Bearer {session.app.token}"} if signed_in else {}
    address = f"ws://127.0.0.1:{session.app.port}{session.path}/screens/browser{query}"
    return connect(address, additional_headers=headers, proxy=None, max_size=None, max_queue=None, **options)


def until(socket, condition, frames=None):
    while True:
        if isinstance(received := socket.recv(30), bytes):
            (frames if frames is not None else []).append(received)
        elif condition(message := json.loads(received)):
            return message


def refusal(socket, **input):
    socket.send(json.dumps(input))
    return until(socket, lambda message: message["type"] == "error")["data"]["message"]


def test_the_socket_shows_groups_and_takes_input_only_after_a_takeover(
    shared_app, shared_session, shared_provider, site
):
    for options, status in (({"signed_in": False}, "401"), ({"origin": site.url}, "403")):
        with pytest.raises(InvalidStatus, match=status), screen(shared_session, **options):
            pass
    url = site.page(
        "/drag",
        "<title>Drag</title><script>for (const on of ['down', 'up']) window['onmouse' + on] = () => fetch(on)</script>",
    )
    shared_provider.script(Call("browser", action="navigate", url=url))
    shared_session.ask("Open it")

    with screen(shared_session, "?html=1") as socket:
        [pane] = until(socket, lambda message: message["data"].get("panes"))["data"]["panes"]
        shared_provider.script(Call("browser", action="group_tabs", tabs=[pane["id"]], name="<i>Work"))
        shared_session.ask("Group it")
        assert "&lt;i&gt;Work" in until(socket, lambda message: "<i>Work" in str(message["data"]))["content"]
        assert refusal(socket, type="key", key="a") == "Take over the browser first."

        shared_session.send("take_over", screen="browser")
        until(socket, lambda message: message["data"].get("taken"))
        assert refusal(socket, type="text", text="x" * 100_001) == "That input could not be read, or is too long."
        assert "own address" in refusal(socket, type="go", to=shared_app.url)
        socket.send(json.dumps({"type": "pointer", "action": "down", "x": 5, "y": 5}))
        wait(lambda: "/down" in site.visits)
        shared_session.send("hand_back", screen="browser")
        wait(lambda: "/up" in site.visits)

        assert shared_app.http.delete(shared_session.path).is_success
        with pytest.raises(ConnectionClosed, match="4404"):
            until(socket, lambda message: False)


def test_web_calls_are_one_line_each(watch, shared_session, shared_provider, exa):
    exa.cache["https://sea.example/tides"] = ("Tides", "<b>High</b> water at noon")
    shared_provider.script(
        Call("web_search", query="water"),
        Call("web", url="https://sea.example/tides"),
        Call("web", url="https://sea.example/new"),
        Call("bash", command="echo key=$EXA_API_KEY"),
    )
    assert data_of("tool_result", shared_session.ask("When?"))[-1]["text"].strip() == "key="
    first = shared_provider.requests[-5]
    assert "web_search" in first.text and len(first.text.encode()) < 14_000
    calls = watch().locator(".call")
    lines = ["Search the web water· 1 result", "Fetch sea.example/tides· 25 B · from Exa’s cache", "· not cached"]
    expect(calls.locator("summary")).to_contain_text(lines)
    expect(calls.nth(1).locator("samp")).to_contain_text("<b>High</b> water at noon")
    expect(calls.nth(1)).not_to_contain_text("untrusted")
