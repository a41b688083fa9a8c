"""One server, which would fail with a MemoryError if it took in whole what it should refuse."""

import json
import resource
import socket
import sys
import threading
from contextlib import ExitStack, suppress

import pytest

from broker.protocol.commands import MAX_TEXT_BYTES
from broker.sessions.decisions import MAX_WAITING_MESSAGES
from broker.sessions.transfer.lines import MAX_IMPORT_BYTES
from server.files.uploads import MAX_UPLOAD_BYTES
from server.middleware.limits import MAX_BODY_BYTES, MAX_LIVE_VIEWS, MAX_SOCKETS
from server.serve import OPEN_FILES
from tests.support.fuzz import SCALE
from tests.support.pi import PiSession
from tests.support.provider import Hold, Say
from tests.support.server import data_of
from tests.support.waiting import wait
from tools.common.text import MB
from tools.shell.output_writer import OUTPUT_LIMIT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can cap another process")

CAP = 512 * MB
JSON = {"Content-Type": "application/json"}
HANDSHAKE = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + "A" * 22


@pytest.fixture(scope="module")
def capped(shared_app):
    resource.prlimit(shared_app.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
    return shared_app


@pytest.fixture
def session(capped):
    yield capped.session()
    assert capped.session().events() and "ERROR" not in capped.log.read_text()


def begin(app, line, headers):
    connection = socket.create_connection(("127.0.0.1", app.port), timeout=60)
    connection.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {app.token}\r\n{headers}".encode())
    return connection


def megabytes(count):
    return (b"x" * MB for _ in range(count))


def test_a_full_queue_refuses_one_more_and_keeps_the_others(session, shared_provider):
    shared_provider.script([Say("Wait"), Hold(threading.Event())])
    session.send("prompt", text="Begin")
    path, longest = f"{session.path}/commands", "é" * (MAX_TEXT_BYTES // 2)
    refused = session.app.http.post(path, json={"id": "a", "type": "prompt", "text": longest + "x"})
    assert refused.status_code == 422 and "1 MB" in refused.text
    texts = [longest if number < SCALE else "Short" for number in range(MAX_WAITING_MESSAGES)]
    for text in reversed(texts):
        session.send("prompt", text=text)
    refused = session.app.http.post(path, json={"id": "a", "type": "prompt", "text": "More"})
    assert refused.status_code == 409 and "50 messages" in refused.text
    assert [each["text"] for each in data_of("message_queued", session.events())] == texts[::-1]
    assert session.app.http.get(f"/s/{session.id}").is_success and session.app.http.delete(session.path).is_success


@pytest.mark.parametrize(
    ("value", "words"),
    [("[" * 64 + "]" * 64, "64 levels"), ("[" + "{}," * (MAX_BODY_BYTES // 3 - 50) + "0]", "100,000 values")],
    ids=["deep", "wide"],
)
def test_json_that_would_swell_is_refused_on_every_way_in(session, value, words):
    app, command = session.app, f'{{"id": "a", "type": "prompt", "text": {value}}}'
    refused = app.http.post(f"{session.path}/commands", content=command, headers=JSON)
    assert refused.status_code == 400 and words in refused.text
    tab = session.tab()
    tab.socket.send(command)
    assert words in tab.until("error")["data"]["message"]
    view = app.tab(path=f"{session.path}/screens/browser")
    view.socket.send(f'{{"type": "key", "key": "a", "modifiers": {value}}}')
    assert "could not be read" in view.until("error")["data"]["message"]

    tab.socket.close()
    view.socket.close()

    pi = PiSession(app.workspace)
    pi.user("Kept")
    line = f'{{"type": "message", "message": {"[" * 9}{value}{"]" * 9}}}\n'
    imported = app.http.post("/api/sessions/import", content=bytes(pi) + line.encode(), headers=JSON).json()
    assert imported["title"] == "Kept" and imported["notes"][0].startswith("Line 3: left out, because it")


def test_an_upload_at_the_limit_arrives_and_a_larger_one_replaces_nothing(session):
    path, size = f"{session.path}/files/large.bin", MAX_UPLOAD_BYTES // MB
    assert session.app.http.put(path, content=megabytes(size)).status_code == 201
    refused = session.app.http.put(path, params={"if_exists": "replace"}, content=megabytes(size + 1))
    assert refused.status_code == 413 and "50 MB" in refused.text
    assert [file.stat().st_size for file in session.app.workspace.iterdir()] == [MAX_UPLOAD_BYTES]
    (session.app.workspace / "large.bin").unlink()


def test_an_import_past_the_limit_is_refused_unread_and_a_long_line_is_skipped(session):
    app, pi = session.app, PiSession(session.app.workspace)
    with begin(app, "POST /api/sessions/import", f"Content-Length: {MAX_IMPORT_BYTES + 1}\r\n\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413 ")
    pi.user("Kept")
    line = megabytes(33 if SCALE == 1 else 199)
    imported = app.http.post("/api/sessions/import", content=(part for each in ([bytes(pi)], line) for part in each))
    assert imported.json()["notes"] == ["Line 3: left out for being over 32 MB."]


def test_headers_that_never_end_are_cut_off(session):
    sent = 0
    with begin(session.app, "GET /healthz", "Cookie: ") as connection, suppress(ConnectionError):
        for chunk in megabytes(CAP // MB):
            connection.sendall(chunk)
            sent += 1
    assert sent < 50


def test_a_command_that_prints_too_much_goes_on_to_its_end(session):
    size = OUTPUT_LIMIT + 2 * MB if SCALE == 1 else 2 * CAP
    session.send("shell", command=f"echo first; yes {'y' * 999} | head -c {size}; echo last")
    [end] = data_of("job_ended", session.until("job_ended"))
    assert end["output"].startswith("first") and end["output"].rstrip().endswith("last")
    [output] = session.app.home.glob(f"sessions/{session.id}/processes/*/output")
    assert output.stat().st_size <= OUTPUT_LIMIT


def test_sockets_and_live_views_are_counted_apart_and_a_closed_one_makes_room(session):
    app, (allowed, most) = session.app, resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, OPEN_FILES), most))
    kinds = {f"{session.path}/screens/browser": MAX_LIVE_VIEWS} | ({"/api/ws": MAX_SOCKETS} if SCALE > 1 else {})
    wait(lambda: "moorage_clients 0.0" in app.http.get("/metrics").text)
    with ExitStack() as sockets:

        def shake(path):
            return sockets.enter_context(begin(app, f"GET {path}", f"{HANDSHAKE}==\r\n\r\n"))

        for path, limit in kinds.items():
            admitted = [shake(path) for _ in range(limit)]
            assert {each.recv(12) for each in admitted} == {b"HTTP/1.1 101"}
            head, _, body = shake(path).makefile("rb").read().partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 429") and json.loads(body)["error"]["code"] == "too_many_sockets"
            admitted[0].close()
            wait(lambda path=path: shake(path).recv(12) == b"HTTP/1.1 101")
        assert SCALE > 1 or session.tab().until("synced")
