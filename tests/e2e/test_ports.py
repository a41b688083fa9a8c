"""Previews of ports, as a laptop on loopback and a phone on the network open them."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import dev_server
from tests.support.pages import button, choose, visit
from tests.support.profiles import PHONE
from tests.support.provider import Say
from tests.support.server import Moorage
from tests.support.waiting import wait
from tools.common.addresses import machine_addresses

VITE = "vite@8.4.6"
MAIN = """document.querySelector("h1").textContent = "HEADING";
document.querySelector("button").onclick = ({ target }) => (target.textContent = "Pressed");
import.meta.hot.accept();"""


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, shared_provider):
    with Moorage(tmp_path_factory.mktemp("ports"), shared_provider) as app:
        yield app.start("--host", "0.0.0.0")


@pytest.fixture(scope="module")
def served(shared_app, shared_provider):
    """A session whose job serves the app and whose answer links to it, and the app's port."""
    session, port = shared_app.session(), shared_app.reserve_port()
    (shared_app.workspace / "heading.txt").write_text("Tea")
    dev_server.serve(session, port)
    shared_provider.script([Say(f"It runs at http://localhost:{port}/?a=1#top now.")])
    session.ask("Serve it")
    return session, port


@pytest.fixture
def lan_phone(shared_app, new_page, problems):
    addresses = [ip for ip in machine_addresses() if ip.version == 4 and not ip.is_loopback]
    if not addresses:
        pytest.skip("this machine has no address but loopback")
    problems.allow(f"A request went to http://{min(addresses)}:")
    return new_page(shared_app, base_url=f"http://{min(addresses)}:{shared_app.port}", **PHONE)


def follow(page, name):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name).last.click()
    return opened.value


@pytest.mark.slow
def test_the_list_offers_a_port_of_another_session(served, page, problems):
    problems.allow(r"A request went to http://moorage-\d+\.localhost")
    session, port = served
    choose(visit(page, f"/s/{session.app.session().id}"), "Running jobs, terminals and ports")
    expect(page.locator("#running-list h2 a")).to_have_attribute("href", f"/s/{session.id}")
    preview = follow(page, f"localhost:{port}")
    expect(preview.get_by_role("button", name="Press")).to_be_visible()
    assert preview.url == f"http://moorage-{port}.localhost:{session.app.port}/"
    assert preview.evaluate("[localStorage.length, document.cookie, opener]") == [0, "", None]


def test_a_phone_follows_a_link_and_sees_the_app_reload_even_after_a_restart(served, lan_phone, problems):
    problems.allow_outage()
    session, port = served
    preview = follow(visit(lan_phone, f"/s/{session.id}"), f"http://localhost:{port}")
    expect(preview.get_by_role("heading")).to_have_text("Tea")
    assert preview.url.endswith("/?a=1#top")
    session.app.crash()
    session.app.start("--host", "0.0.0.0")
    preview.reload()
    button(preview, "Press").tap()
    (session.app.workspace / "heading.txt").write_text("Coffee")
    expect(preview.get_by_role("heading")).to_have_text("Coffee")
    expect(preview.get_by_role("button")).to_have_text("Pressed at 390")


@pytest.mark.slow
def test_where_only_moorage_can_be_reached_the_live_view_opens(served, lan_phone, problems):
    problems.allow_outage()
    session, port = served
    lan_phone.context.route("**/.moorage/probe", lambda route: route.abort())
    page = follow(visit(lan_phone, f"/s/{session.id}"), f"http://localhost:{port}")
    expect(page.get_by_role("textbox", name="Address")).to_have_value(f"http://localhost:{port}/?a=1#top")
    wait(lambda: page.locator("#live-browser canvas").evaluate("canvas => canvas.width") == 390)


@pytest.mark.skipif(not os.environ.get("MOORAGE_TEST_VITE"), reason="it needs npm and the network")
def test_a_real_vite_app_reloads_on_a_phone(shared_app, lan_phone, tmp_path, problems):
    problems.allow_outage()
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefix", tmp_path, VITE], check=True)
    head = '<!doctype html><meta name=viewport content="width=device-width"><link rel=icon href="data:,">'
    (tmp_path / "index.html").write_text(
        f"{head}<h1></h1><button>Press</button><script type=module src=/main.js></script>"
    )
    (main := tmp_path / "main.js").write_text(MAIN.replace("HEADING", "Tea"))
    session, port = shared_app.session(workspace=str(tmp_path)), shared_app.reserve_port()
    command = f"node_modules/.bin/vite --port {port} --strictPort"
    session.send("shell", command=command)
    choose(visit(lan_phone, f"/s/{session.id}"), "Running jobs, terminals and ports")
    preview = follow(lan_phone, f"localhost:{port}")
    button(preview, "Press").tap()
    main.write_text(MAIN.replace("HEADING", "Coffee"))
    expect(preview.get_by_role("heading")).to_have_text("Coffee")
    expect(preview.get_by_role("button")).to_have_text("Pressed")  # The module was replaced, and not the page.

    button(lan_phone, f"End {command}").click()
    session.until("job_ended")
    main.write_text(MAIN.replace("HEADING", "Cocoa"))
    session.send("shell", command=command)
    preview.bring_to_front()
    expect(preview.get_by_role("heading")).to_have_text("Cocoa")
