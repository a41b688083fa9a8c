import json
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.provider import Say
from tests.support.server import data_of
from tests.support.terminals import ASKS_FOR_A_PASSWORD, files_with, shows, terminal, view


def results(session, *calls):
    session.app.provider.script(*calls, Say("Done."))
    return [result["text"] for result in data_of("tool_result", session.ask("go"))]


def test_a_terminal_survives_a_kill_with_its_scrollback_and_no_secret_reaches_the_log(app, session):
    asks = f"seq -f 'row %g' 100; read -p 'Token: ' token; {ASKS_FOR_A_PASSWORD}"
    results(session, terminal("open", command=asks, wait_for="Token:"))
    session.send("take_over", screen="terminal")
    socket = view(session)
    shows(socket, b"Token:")
    socket.send(b"quince-4711\r")
    shows(socket, b"Password:")
    session.send("hand_back", screen="terminal")

    app.crash()
    app.start()
    socket = view(session)
    assert b"row 1\r\nrow 2\r\n" in shows(socket, b"Password:")
    assert "wait for a password" in results(session, terminal("read"))[0]
    socket.send(b"damson-9x\x7f1\r")
    [screen] = results(session, terminal("read", wait_for="length"))
    assert "Token: [hidden]" in screen and "length 9, it was [hidden]" in screen
    app.crash()
    app.start()
    assert "length 9, it was [hidden]" in results(session, terminal("read"))[0]
    shows(socket := view(session), b"length")
    assert files_with(app.root, "damson-9") == files_with(app.root, "quince-4711") == []

    assert app.http.delete(f"{session.path}/terminals/t").status_code == 204
    with pytest.raises(ConnectionClosed) as closed:
        shows(socket, b"never")
    assert closed.value.rcvd.code == 4404


def test_the_last_viewer_to_type_sets_the_size_and_a_stalled_one_holds_nobody_up(app, session):
    path = f"{session.path}/terminals"
    assert app.http.post(path, json={"name": "../t"}).status_code == 422
    assert [app.http.post(path, json={"name": "t"}).status_code for _ in range(2)] == [201, 400]
    wide, narrow = view(session, "cols=150&rows=40"), view(session)
    narrow.send(json.dumps({"type": "resize", "cols": 0, "rows": 20}))
    narrow.send(json.dumps({"type": "resize", "cols": 44, "rows": 20}))
    for socket, size in ((narrow, b"20 44"), (wide, b"40 150")):
        socket.send(b"sleep 0.3; stty size\r")  # tmux resizes four times a second at most.
        shows(socket, size)

    view(session, max_queue=1)  # It never reads.
    wide.send(b"seq 500000; echo do''ne\r")
    assert len(shows(wide, b"done")) < 3_000_000
    wide.send(b"exit\r")  # Only now, since `ended` can overtake the output, and `shows` would skip it.
    deadline = time.monotonic() + 30
    while wide.recv(deadline - time.monotonic()) != '{"type":"ended"}':
        pass
    assert [(each["name"], each["by"], each["running"]) for each in app.get(path)["terminals"]] == [
        ("t", "person", False)
    ]
