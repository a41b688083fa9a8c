"""A laptop and a phone that reach Moorage through nginx, with TLS and a sub-path."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import Site
from tests.support.nginx import NAME, PROGRAM, nginx
from tests.support.pages import button, say, visit
from tests.support.profiles import PHONE
from tests.support.provider import Call, Say
from tests.support.settings import field, item
from tests.support.waiting import wait
from web.pages.devices import draw_qr_code

pytestmark = pytest.mark.skipif(not PROGRAM, reason="nginx is not installed")

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148 Safari/604.1"
MIDDLE_PIXEL = """canvas => [...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data]"""


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def public(unstarted):
    """The address. The token is one that Moorage made."""
    port = unstarted.reserve_port()
    url = unstarted.env["MOORAGE_PUBLIC_URL"] = f"https://{NAME}:{port}/moorage"
    del unstarted.env["MOORAGE_TOKEN"]
    unstarted.start()
    with nginx(unstarted.root / "nginx", port, unstarted.port):
        yield url


@pytest.mark.slow
def test_the_page_the_live_view_and_the_devices_work_behind_nginx(
    public, unstarted, provider, site, new_page, problems
):
    app, options = unstarted, {"signed_in": False, "base_url": public, "ignore_https_errors": True}
    laptop, phone = new_page(app, **options), new_page(app, **options, **PHONE, user_agent=IPHONE)
    addresses = []
    laptop.on("request", lambda request: addresses.append(request.url))
    link = app.command("token").stdout.strip()
    visit(laptop, link)
    assert laptop.url == f"{public}/"

    red = site.page("/red", "<title>Red</title><body style='background: red'>")
    provider.script([Call("browser", action="navigate", url=red)], [Say("It is red.")])
    laptop.locator("#composer [type=file]").set_input_files({"name": "a.bin", "mimeType": "", "buffer": bytes(2**21)})
    say(laptop, "Open it")
    expect(laptop.get_by_role("main")).to_contain_text("It is red.")
    expect(laptop.locator("#live-browser .pane")).to_have_text("Red")
    canvas = laptop.locator("#live-browser canvas")
    wait(lambda: (pixel := canvas.evaluate(MIDDLE_PIXEL))[0] > 200 and pixel[1] < 50)

    visit(laptop, f"{public}/settings")
    button(laptop, "Pair a phone").click()
    pairing = field(laptop, "Link").input_value()
    expect(laptop.get_by_role("img", name="A QR code")).to_have_attribute("src", draw_qr_code(pairing))
    visit(phone, pairing)
    expect(laptop.get_by_role("dialog")).to_contain_text("The device is signed in")
    button(laptop.get_by_role("dialog"), "Close").click()

    button(item(laptop, "Safari on iPhone"), "Revoke").click()
    expect(button(phone, "Sign in")).to_be_visible()
    expect(item(laptop, "Safari on iPhone")).to_be_hidden()
    problems.allow("status of 401")
    phone.goto(pairing)
    expect(phone.get_by_role("alert")).to_contain_text("no longer valid")

    held = []  # An answer that comes after the dialog was closed must not open it again.
    laptop.route(re.compile(r"/pairing\?id="), lambda route: held.append(route))
    button(laptop, "Pair a phone").click()
    wait(lambda: laptop.title() and held)
    button(laptop.get_by_role("dialog"), "Close").click()
    held[0].fulfill(status=204)
    button(laptop, "Rotate").click()
    button(laptop.get_by_role("dialog"), "Rotate").click()
    token = laptop.get_by_role("textbox", name="Token", exact=True).input_value()
    assert token not in link
    field(phone, "Token").fill(token)
    button(phone, "Sign in").click()
    expect(phone).to_have_url(f"{public}/")

    assert [each for each in addresses if each.startswith("http") and not each.startswith(f"{public}/")] == []
    assert not re.search("token=|ticket=", "".join(log.read_text() for log in app.root.glob("nginx/*.log")))
