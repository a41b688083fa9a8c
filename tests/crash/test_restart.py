"""The real server, stopped or starved at chosen moments."""

import resource
import signal
import threading

import psutil
import pytest

from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Hold, Say
from tests.support.server import data_of
from tests.support.waiting import wait

UNTIL_GO = "echo $$ >> runs; echo early; until [ -e go ]; do sleep .02; done; echo late; exit 73"


def runs(app):
    path = app.workspace / "runs"
    return path.read_text().split() if path.exists() else []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_commands_outlive_the_server_with_their_output_status_and_timeout(app, provider, how):
    sessions = {}
    for name, call in {
        "ends meanwhile": Call("bash", command=UNTIL_GO.replace("-e go", "-e sooner")),
        "goes on": Call("bash", command=UNTIL_GO),
        "times out": Call("bash", command=UNTIL_GO.replace("-e go", "-e never"), timeout=3),
    }.items():
        provider.script(call)
        sessions[name] = app.session()
        sessions[name].send("prompt", text="go")
        wait(lambda: len(runs(app)) == len(sessions))
    app.stop(how)
    (app.workspace / "sooner").touch()
    ended, running, timed_out = map(int, runs(app))
    wait(lambda: not psutil.pid_exists(ended) and not psutil.pid_exists(timed_out))
    assert psutil.pid_exists(running)
    app.start()
    (app.workspace / "go").touch()
    texts = {name: data_of("tool_result", session.finished())[0]["text"] for name, session in sessions.items()}
    assert texts["ends meanwhile"] == texts["goes on"] == "early\nlate\n\n[Exit status 73.]"
    assert texts["times out"].startswith("early\n\n[Timed out after 3 s") and len(runs(app)) == 3


def test_a_turn_that_keeps_taking_the_server_down_is_ended(app, session, provider):
    never = threading.Event()
    provider.otherwise = lambda request: [Hold(never), Say("too late")]
    session.send("prompt", text="go")
    for crashes in (1, 2, 3):
        wait(lambda crashes=crashes: len(provider.requests) == crashes, 90)  # with no client about
        app.crash()
        app.launch()
    app.wait_until_up()
    [end] = data_of("turn_ended", session.finished())
    never.set()
    assert end["reason"] == "error" and "three times" in end["message"] and len(provider.requests) == 3


def test_with_no_room_to_write_commands_are_refused_and_work_goes_on_afterwards(app, session, provider):
    release, server = threading.Event(), psutil.Process(app.process.pid)
    provider.script([Say("Begun, "), Hold(release), Say("and ended.")])
    tab = session.tab()
    session.send("prompt", text="first")
    tab.until("delta")
    server.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    release.set()
    assert tab.until("activity")["data"]["kind"] == "storage"
    command = {"id": "patient", "type": "prompt", "text": "second"}
    assert app.http.post(f"{session.path}/commands", json=command).status_code == 503
    assert not data_of("assistant_message", tab.frames)
    server.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    session.send(**command)
    events = session.finished(turns=2)
    assert [message["text"] for message in data_of("user_message", events)] == ["first", "second"]
    assert data_of("assistant_message", events)[0]["blocks"][0]["text"] == "Begun, and ended."
    assert len(provider.requests) == 2


def test_a_turn_survives_a_restart_of_postgresql(unstarted, provider):
    postgres = shared_postgres()
    unstarted.env["MOORAGE_DATABASE_URL"] = postgres.new_database()
    app = unstarted.start()
    provider.script(Call("bash", command=UNTIL_GO))
    session = app.session()
    tab = session.tab()
    session.send("prompt", text="go")
    wait(lambda: runs(app))
    postgres.stop()
    try:
        (app.workspace / "go").touch()
        assert tab.until("activity")["data"]["kind"] == "storage"
    finally:
        postgres.start()
    assert tab.until("turn_ended")["data"]["reason"] == "done"
    assert "late" in data_of("tool_result", tab.frames)[0]["text"] and len(runs(app)) == 1
