"""Two real servers that have little in common: `desk` is the one that clients reach, and `attic` has the sessions."""

import os
import re
import signal

import pytest
from websockets.exceptions import ConnectionClosed

from tests.server.preview.test_proxy import Visitor
from tests.support import dev_server
from tests.support.cluster import Machines
from tests.support.provider import Say
from tests.support.server import Session, as_device, data_of
from tests.support.terminals import shows, view
from tests.support.waiting import wait
from web.site import STATIC_STAMP

OTHER_STAMP = "0123456789"


@pytest.fixture(scope="module")
def pair(tmp_path_factory, shared_provider):
    with Machines(tmp_path_factory.mktemp("machines"), shared_provider) as machines:
        desk, attic = machines.server("desk"), machines.server("attic")
        desk.env["MOORAGE_PUBLIC_URL"] = "https://desk.example/agent"
        attic.env["MOORAGE_PUBLIC_URL"] = "https://attic.example/elsewhere"
        attic.prelude = (
            f"import server.app, web.site; server.app.STATIC_STAMP = web.site.STATIC_STAMP = '{OTHER_STAMP}'"
        )
        for app in (desk, attic):
            app.launch()
        for app in (desk, attic):
            app.wait_until_up()
        wait(lambda: desk.http.get("/api/machines?machine=attic").is_success)
        yield desk, attic


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        list(iter(lambda: socket.recv(60), None))
    return closed.value.rcvd.code


def test_files_pages_and_terminals_pass_with_the_addresses_of_the_machine_that_was_asked(pair):
    desk, attic = pair
    session, content = desk.session(machine="attic"), os.urandom(9_000_000)
    assert desk.get(session.path)["workspace"] == str(attic.workspace)
    assert desk.http.put(f"{session.path}/files/caf%C3%A9.bin", content=content).status_code == 201
    assert (attic.workspace / "café.bin").read_bytes() == content
    assert desk.http.get(f"{session.path}/files/café.bin").content == content
    assert desk.http.get(f"{session.path}/files/café.bin", headers={"Range": "bytes=5-9"}).content == content[5:10]
    assert desk.http.post(f"{session.path}/commands", content=content).status_code == 413
    assert desk.client().get(f"{session.path}/files/café.bin").status_code == 401
    assert desk.http.post("/api/sessions", json={"machine": "shed"}).status_code == 404
    assert desk.http.post("/api/sessions", json={"machine": 7}).status_code == 422
    assert "café.bin" in desk.http.get("/complete/paths?q=caf&machine=attic").text
    assert "café.bin" not in desk.http.get("/complete/paths?q=caf").text
    (attic.workspace / ".agents/skills/tides").mkdir(parents=True)
    (attic.workspace / ".agents/skills/tides/SKILL.md").write_text("---\nname: tides\ndescription: Tides\n---\nLook.")
    assert "/agent/skills/workspace/tides?machine=attic" in desk.http.get(f"/skills?session={session.id}").text

    for path in (f"/s/{session.id}", f"/s/{session.id}/nothing"):
        page = desk.http.get(path).text
        assert f"/agent/static/{OTHER_STAMP}/" in page and "/elsewhere" not in page
    for stamp in (STATIC_STAMP, OTHER_STAMP):
        assert "immutable" in desk.client().get(f"/agent/static/{stamp}/js/boot.js").headers["cache-control"]
    (attic.workspace / "a.html").write_text("<p>Tea")
    frame = re.search(r'/agent/preview/[^"]+', desk.http.get(f"/s/{session.id}/files/a.html").text)[0]
    assert desk.client().get(frame).text == "<p>Tea"

    name = desk.http.post(f"{session.path}/terminals", json={}).json()["name"]
    socket = view(session, name=name)
    socket.send(b"echo $((6 * 7)) $PWD\r")
    shows(socket, b"42 /")
    assert desk.tab(path=f"{session.path}/screens/browser").socket.recv(60)


def test_revoking_a_device_or_a_link_closes_its_socket(pair):
    desk, attic = pair
    session, device = desk.session(machine="attic"), desk.device()
    tab = session.tab(**as_device(device))
    desk.provider.script(Say(["High ", "water"]))
    tab.send("prompt", text="When?")
    tab.until("turn_ended")
    assert tab.text == "High water"
    (attic.workspace / "b.html").write_text("<p>Tea")
    frame = re.search(r'/agent/preview/[^"]+', device.get(f"/s/{session.id}/files/b.html").text)[0]
    [listed] = [it for it in device.get("/api/devices").json()["devices"] if it["current"]]
    desk.http.delete(f"/api/devices/{listed['id']}")
    assert close_code(tab.socket) == 4401
    wait(lambda: desk.client().get(frame).status_code == 404)

    share = desk.http.post(f"{session.path}/shares").json()
    link = share["url"].removeprefix("https://desk.example")
    assert link.startswith("/agent/shared/") and "High water" in desk.client().get(link).text
    guest = desk.tab(headers={}, path=f"{link}/live").socket
    assert "High water" in guest.recv(60)
    assert desk.client().get("/static/css/base.css?machine=shed").is_success  # A stranger chooses no machine.
    desk.http.delete(f"{session.path}/shares/{share['id']}")
    assert close_code(guest) == 4401
    assert desk.client().get(link).status_code == 404


def test_a_port_of_another_machine_has_an_origin_of_its_own(pair):
    desk, attic = pair
    (attic.workspace / "heading.txt").write_text("Tea")
    session, port = desk.session(machine="attic"), attic.reserve_port()
    visitor = Visitor(session, port)
    assert visitor.origin != Visitor(desk.session(), port).origin
    assert desk.http.post(f"{session.path}/previews", json={"port": attic.port}).status_code == 403
    dev_server.serve(session, port)
    assert visitor.http.post("/a%2Fb?q=%20", content=bytes(2_000_000)).json()["size"] == 2_000_000
    assert f'src="{visitor.origin}/app.js"' in visitor.http.get("/").text
    with visitor.socket() as socket:
        assert socket.recv(60) == "Tea"
        socket.send("close")
        assert close_code(socket) == 4001
    with visitor.http.stream("GET", "/events") as events:
        assert next(events.iter_lines()) == "data: first"
    wait((attic.workspace / "left").exists)

    link = re.search(
        r"/agent/machines/attic/ports/\d+/", visitor.stranger.get("/", headers={"Accept": "text/html"}).text
    )
    assert desk.http.get(link[0]).headers["location"] == f"/agent/s/{session.id}/ports/{port}/"


def test_a_tab_is_closed_when_the_owner_stops_and_goes_on_when_it_is_back(pair):
    desk, attic = pair
    session = desk.session(machine="attic")
    tab = session.tab()
    tab.until("synced")
    attic.stop(signal.SIGTERM)
    assert close_code(tab.socket) == 1013
    assert desk.get(session.path)["machine"] == "attic"
    assert desk.http.post("/api/sessions", json={"machine": "attic"}).json()["error"]["code"] == "machine_away"

    attic.start()
    wait(lambda: desk.http.get("/api/machines?machine=attic").is_success)
    desk.provider.script(Say("Back."))
    session.ask("Hello?")
    assert len(data_of("user_message", Session(attic, session.id).events())) == 1
