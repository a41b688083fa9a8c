"""A sign-in belongs to one origin: what a neighbour on the host gets, and all that must work without a cookie."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from tests.support.files import browse, panel, write_picture, write_sound
from tests.support.loopback import Loopback
from tests.support.nginx import NAME, PROGRAM, nginx
from tests.support.pages import button, choose, message_box, row, say, titled, visit
from tests.support.provider import Say
from tests.support.server import Moorage
from tests.support.settings import field

ODD_NAME = "50% größer #1?.png"
# A proxy that takes the sub-path off, escapes paths anew, and adds headers of its own.
MEDDLING = """
rewrite ^/moorage(/.*)$ $1 break;
proxy_set_header Authorization "Bearer of-the-proxy";
add_header Permissions-Policy "sync-xhr=()" always;
add_header Content-Security-Policy "object-src *" always;
"""
# Under /api/ the loader has the status 401, and a file's sandbox blocks Playwright's own scripts.
FILE_TAB_NOISE = "favicon|status of 40[14]|Blocked script"
DAY_SECONDS = 24 * 3600
# The server's clock for signatures runs ahead by the seconds in a file.
MOVABLE_CLOCK = """
import pathlib, time, types, server.auth.credentials
ahead = pathlib.Path({path!r})
server.auth.credentials.time = types.SimpleNamespace(time=lambda: time.time() + float(ahead.read_text()))
"""


@pytest.fixture(
    scope="module", params=["loopback", "plain HTTP", "nginx", pytest.param("meddling nginx", marks=pytest.mark.slow)]
)
def place(request, tmp_path_factory, shared_provider):
    """A server, and the address at which a browser reaches it."""
    with Moorage(tmp_path_factory.mktemp("place"), shared_provider) as app, ExitStack() as proxies:
        url = app.url
        if request.param == "plain HTTP":  # The setting only lets a loopback server answer to the name.
            url = app.env["MOORAGE_ALLOWED_ORIGINS"] = f"http://{NAME}:{app.port}"
        elif "nginx" in request.param:
            if not PROGRAM:
                pytest.skip("nginx is not installed")
            port = app.reserve_port()
            url = app.env["MOORAGE_PUBLIC_URL"] = f"https://{NAME}:{port}/moorage"
            proxies.enter_context(
                nginx(app.root / "nginx", port, app.port, MEDDLING if "meddling" in request.param else "")
            )
        yield SimpleNamespace(app=app.start(), url=url, is_secure=request.param != "plain HTTP")


@pytest.fixture
def owner(place, new_page, problems):
    """A browser that has followed the sign-in link."""
    problems.allow("Synchronous requests are disabled by permissions policy")
    page = new_page(place.app, signed_in=False, base_url=f"{place.url}/", ignore_https_errors=True)
    visit(page, f"{place.url}/?token={place.app.token}")
    assert page.url == f"{place.url}/" and page.evaluate("isSecureContext") == place.is_secure
    return page


def secret_of(page):
    return page.evaluate("device.secret")


def open_in_new_tab(page, link):
    with page.context.expect_page() as opened:
        link.click(modifiers=["ControlOrMeta"])
    return opened.value


def test_a_neighbour_on_the_host_gets_nothing_that_opens_moorage_and_signs_nobody_out(place, owner, problems):
    problems.allow("A request went to|Clear-Site-Data")
    app, base = place.app, urlsplit(place.url).path
    session, secret, got = titled(app, "A private word"), secret_of(owner), []
    paths = [f"{base}/", f"{base}/api/sessions", f"{base}/s/{session.id}"]

    def answer(request):
        got.append(dict(request.headers))
        planted = {"set-cookie": f"moorage-device={len(got)}; Path=/", "clear-site-data": '"storage"'}
        return 200, b"<p>Next door", {"content-type": "text/html", **planted}

    with Loopback() as neighbour:
        neighbour.answer = answer
        for path in paths:
            visit(owner, f"{place.url}/s/{session.id}")
            address = f"http://{urlsplit(place.url).hostname}:{neighbour.port}{path}"
            owner.evaluate("(address) => location.assign(address)", address)
            expect(owner.get_by_text("Next door")).to_be_visible()
            assert owner.evaluate("localStorage.length") == 0

    own = {"Origin": place.url.removesuffix(base), "Referer": f"{place.url}/", "Sec-Fetch-Site": "same-origin"}
    assert len(got) >= len(paths) and secret not in str(got) and app.token not in str(got)
    for headers in got:
        replayed = headers | own | {"Host": urlsplit(place.url).netloc}
        answers = [app.client(**replayed).get(path) for path in paths]
        assert answers[1].status_code == 401 and not any("private word" in answer.text for answer in answers)
        with pytest.raises(InvalidStatus, match="401"):
            app.tab(headers={name: value for name, value in replayed.items() if name not in ("Host", "Connection")})
    expect(visit(owner, f"{place.url}/s/{session.id}")).to_have_title("A private word · Moorage")


@pytest.mark.slow
def test_pages_open_from_links_bookmarks_and_the_history(place, owner, problems):
    first, second = titled(place.app, "First"), titled(place.app, "Second")
    visit(owner, f"{place.url}/s/{first.id}")
    row(owner, second).get_by_role("link").click()
    expect(owner).to_have_title("Second · Moorage")
    owner.go_back()
    expect(owner).to_have_title("First · Moorage")
    owner.go_forward()
    expect(owner).to_have_title("Second · Moorage")
    owner.reload()
    assert owner.url == f"{place.url}/s/{second.id}" and owner.evaluate("document.compatMode") == "CSS1Compat"
    other = open_in_new_tab(owner, row(owner, first).get_by_role("link"))
    expect(other.locator("html")).to_have_attribute("data-connection", "online")
    assert other.url == f"{place.url}/s/{first.id}"

    problems.allow("status of 404")
    owner.goto(f"{place.url}/s/nosuchsession")
    expect(owner.get_by_text("There is no such session.")).to_be_visible()
    choose(visit(owner, f"{place.url}/"), "Sign out")
    for tab in (owner, other):
        expect(tab).to_have_title("Sign in · Moorage")
    assert secret_of(owner) == ""
    field(other, "Token").fill(place.app.token)
    other.keyboard.press("Enter")
    expect(other).to_have_url(f"{place.url}/s/{first.id}")
    owner.reload()
    expect(message_box(owner)).to_be_visible()


@pytest.mark.slow
def test_pictures_and_downloads_need_no_secret_in_an_address(place, owner, shared_provider, tmp_path, problems):
    write_picture(tmp_path / ODD_NAME)
    write_picture(tmp_path / "chart.png")
    session, asked = place.app.session(workspace=str(tmp_path)), []
    owner.context.on("request", lambda request: asked.append(request.url))
    owner.on("websocket", lambda socket: asked.append(socket.url))
    shared_provider.script(Say("![Chart](chart.png)"))
    say(visit(owner, f"{place.url}/s/{session.id}"), "Draw")
    chart = owner.get_by_role("img", name="Chart")
    expect(chart).to_have_js_property("naturalWidth", 320)
    owner.reload()
    expect(chart).to_have_js_property("naturalWidth", 320)

    button(owner, "Show the files").click()
    panel(owner).get_by_role("link", name=ODD_NAME).click()
    expect(panel(owner).get_by_role("img", name=ODD_NAME)).to_have_js_property("naturalWidth", 320)
    with owner.expect_download() as download:
        panel(owner).get_by_role("link", name="Download", exact=True).press("Enter")
    assert Path(download.value.path()).read_bytes() == (tmp_path / ODD_NAME).read_bytes()
    tab = open_in_new_tab(owner, panel(owner).get_by_role("link", name="Open in a new tab"))
    expect(tab.locator("img")).to_have_js_property("naturalWidth", 320)
    assert not any("status of 401" in text for text in problems.seen), "nothing was tried without its signature first"

    problems.allow(FILE_TAB_NOISE)
    tab.goto(f"{place.url}{session.path}/files/chart.png?signature=1.{'0' * 64}")
    expect(tab.locator("img")).to_have_js_property("naturalWidth", 320)
    assert secret_of(owner) not in str(asked)


@pytest.mark.slow
def test_pictures_and_sound_load_in_a_tab_that_has_been_open_for_a_day(unstarted, provider, new_page, problems):
    problems.allow("status of 401")
    (ahead := unstarted.root / "ahead").write_text("0")
    unstarted.prelude = MOVABLE_CLOCK.format(path=str(ahead))
    app = unstarted.start()
    write_picture(app.workspace / "chart.png")
    write_sound(app.workspace / "a.wav", 6000)
    provider.script(Say("![Chart](chart.png)\n\n" + "A line.\n\n" * 400))
    session = app.session()
    session.ask("Draw")
    page = new_page(app)
    sound = browse(page, session, "a.wav").locator("audio")
    expect(sound).to_have_js_property("duration", 6000)
    chart = page.get_by_role("img", name="Chart")
    assert chart.evaluate("picture => picture.naturalWidth") == 0
    old_address = chart.get_attribute("src")

    ahead.write_text(str(DAY_SECONDS))
    page.clock.set_system_time(page.evaluate("Date.now() / 1000") + DAY_SECONDS)
    assert app.client().get(old_address).status_code == 401
    chart.evaluate("picture => picture.scrollIntoView()")
    expect(chart).to_have_js_property("naturalWidth", 320)
    sound.evaluate("sound => { sound.currentTime = 5000 }")
    page.wait_for_function(
        "sound => sound.buffered.length && sound.buffered.end(sound.buffered.length - 1) > 5000",
        arg=sound.element_handle(),
    )
    expect(sound).to_have_js_property("currentTime", 5000)
    expect(sound).to_be_visible()

    ahead.write_text(str(2 * DAY_SECONDS))
    page.clock.set_system_time(page.evaluate("Date.now() / 1000") + DAY_SECONDS)
    chart.dispatch_event("contextmenu")  # What "Save image as" would fetch.
    assert app.client().get(chart.get_attribute("src")).status_code == 200


def test_a_file_s_tab_reloads_after_a_restart_and_a_wrong_clock_does_no_harm(app, session, page, problems):
    problems.allow(FILE_TAB_NOISE)
    (app.workspace / "a.txt").write_text("Plain words")
    page.clock.set_system_time("2001-01-01")
    page.goto(f"{session.path}/files/a.txt")
    expect(page.locator("body")).to_have_text("Plain words")
    app.crash()
    (app.workspace / "a.txt").write_text("Other words")
    app.start()
    page.reload()
    expect(page.locator("body")).to_have_text("Other words")


@pytest.mark.slow
def test_a_browser_that_is_signed_in_leaves_a_pairing_link_to_the_next(shared_app, page, new_page):
    link, secret = shared_app.http.post("/api/pairings").json()["url"], secret_of(visit(page, "/settings"))
    assert secret_of(visit(page, link)) == secret and page.url == f"{shared_app.url}/"
    assert secret_of(visit(new_page(shared_app, signed_in=False), link)) not in ("", secret)


@pytest.mark.parametrize("is_closed_meanwhile", [False, True])
@pytest.mark.slow
def test_the_new_token_shows_however_late_its_answer_is(unstarted, new_page, is_closed_meanwhile):
    del unstarted.env["MOORAGE_TOKEN"]
    app = unstarted.start()
    app.token = (app.home / "token").read_text().strip()
    page, other, held = visit(new_page(app), "/settings"), visit(new_page(app)), []
    button(page, "Rotate").click()
    rotate = button(page.get_by_role("dialog"), "Rotate")
    expect(rotate).to_be_visible()
    page.route("**/dialogs/token", lambda route: held.append((route, route.fetch())))
    rotate.click()
    expect(other).to_have_title("Sign in · Moorage")
    with page.expect_response("**/settings/devices") as overtaking:
        page.evaluate("dispatchEvent(new Event('focus'))")
    assert overtaking.value.ok
    if is_closed_meanwhile:
        page.keyboard.press("Escape")
        expect(page.locator("#settings-dialog")).to_be_empty()
    route, answer = held[0]
    route.fulfill(response=answer)
    expect(page.get_by_role("textbox", name="Token", exact=True)).to_have_value(
        (app.home / "token").read_text().strip()
    )
    expect(page.locator("#device-items .item")).to_have_count(1)


def test_the_token_as_a_header_opens_pages_without_a_sign_in(shared_app, new_page, tmp_path):
    write_picture(tmp_path / "a.png")
    page = new_page(shared_app, signed_in=False, extra_http_headers={"Authorization": f"Bearer {shared_app.token}"})
    picture = browse(page, shared_app.session(workspace=str(tmp_path)), "a.png").get_by_role("img")
    expect(picture).to_have_js_property("naturalWidth", 320)


@pytest.mark.parametrize(("status", "words"), [(None, "cannot be reached"), (502, "answered 502")])
def test_a_page_that_cannot_be_fetched_says_so_and_keeps_the_sign_in(page, problems, status, words):
    def fail(route):
        if route.request.is_navigation_request():
            return route.fallback()
        return route.fulfill(status=status) if status else route.abort()

    problems.allow("net::ERR_|status of 502")
    page.route("**/signin", fail)
    page.goto("/signin")
    expect(page.get_by_role("main")).to_contain_text(words)
    page.unroute("**/signin")
    page.reload()
    expect(message_box(page)).to_be_focused()


def test_a_browser_that_is_too_old_is_told_so_and_leaves_the_link_unused(shared_app, new_page):
    link = shared_app.client().get("/", params={"token": shared_app.token}).headers["location"]
    page = new_page(shared_app, signed_in=False)
    page.add_init_script("if (!sessionStorage.isUpdated) CSS.supports = () => false")
    page.goto(link)
    expect(page.get_by_role("heading")).to_have_text("This browser is too old")
    page.evaluate("sessionStorage.isUpdated = true")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-connection", "online")
