"""The real 0.1.0, installed from the git history, hands its home to this version in the middle of its work."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.release.releases import CHECKOUT
from tests.support.postgres import shared_postgres
from tests.support.provider import Call, Hold, Say
from tests.support.server import Session, data_of
from tests.support.waiting import wait

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

COMMIT = "1671dca978417e3044bc5ac51a3779adbe7dc50b"
COUNTING = (
    "echo ran >> runs; seq 1 100; touch begun; until [ -e stopped ]; do sleep 0.05; done; "
    "seq 101 200; touch unwatched; until [ -e upgraded ]; do sleep 0.05; done; seq 201 300; exit 7"
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("0.1.0"), Path(sys.executable).with_name("uv")
    archive = subprocess.run(["git", "archive", COMMIT], cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("This checkout lacks the history of 0.1.0.")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, ".venv"], cwd=folder, check=True)
    packages = ["--no-deps", "--requirement", "requirements.lock", "--editable", "."]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", ".venv", *packages], cwd=folder, check=True)
    return folder


class Released:
    """Runs 0.1.0 on the home and the port of `app`."""

    def __init__(self, app, folder):
        self.app, self.folder, self.gone = app, folder, folder.with_name("removed")
        self.program = folder / ".venv/bin/moorage"

    def start(self):
        with self.app.log.open("ab") as log:
            arguments = ("--port", str(self.app.port), "--no-open")
            self.app.process = self.app.spawn(*arguments, program=self.program, stdout=log, stderr=log)
        self.app.wait_until_up()
        assert self.app.get("/api/openapi.json")["info"]["version"] == "0.1.0"
        return self.app

    def command(self, *arguments):
        assert self.app.spawn(*arguments, program=self.program).wait(90) == 0

    def remove(self, how=signal.SIGTERM):
        """An upgrade replaces the code under the commands that still run."""
        self.app.stop(how)
        self.folder.rename(self.gone)


@pytest.fixture
def released(unstarted, installed):
    yield (released := Released(unstarted, installed))
    if released.gone.exists():
        released.gone.rename(installed)
    assert "Traceback" not in unstarted.log.read_text()


def edit_tea(app):
    """A turn that changes one file with a tool, and makes another with a command. Returns its session and its seq."""
    (app.workspace / "tea.txt").write_text("Boil the water.\n")
    edit = Call("edit", path="tea.txt", edits=[{"oldText": "Boil", "newText": "Warm"}])
    app.provider.script(edit, Call("bash", command="echo Pour > cup.txt"), Say("Gentler."))
    session = app.session(mode="full")
    [message] = [it["seq"] for it in session.ask("Be gentle") if it["type"] == "user_message"]
    session.until("titled")
    return session, message


def undo(session, message):
    workspace = session.app.workspace
    (workspace / "mine.txt").write_text("Written since.\n")
    session.send("rewind", seq=message, files=True)
    [restored] = data_of("restored", session.until("restored"))
    assert not restored["error"] and (workspace / "tea.txt").read_text() == "Boil the water.\n"
    assert not (workspace / "cup.txt").exists() and (workspace / "mine.txt").exists()


def start_turn(app, reply, until, **fields):
    app.provider.script(reply)
    session = app.session(**fields)
    session.send("prompt", text="Go")
    session.until(until)
    return session


@pytest.mark.parametrize(
    ("database", "how"), [("sqlite", signal.SIGTERM), ("sqlite", signal.SIGKILL), ("postgres", signal.SIGKILL)]
)
def test_work_that_is_under_way_goes_on(released, database, how):
    if database == "postgres":
        released.app.env["MOORAGE_DATABASE_URL"] = shared_postgres().new_database()
    app, workspace = released.start(), released.app.workspace
    edited, message = edit_tea(app)
    counting = start_turn(app, Call("bash", command=COUNTING), "tool_started", mode="full")
    counting.send("follow_up", text="Then the cups")
    asking = start_turn(app, Call("bash", command="echo allowed >> allowed"), "question", mode="ask")
    writing = start_turn(app, Call("write", path="milk.txt", content="Milk\n"), "question", mode="ask")
    job = Call("bash", command="echo cold; until [ -e upgraded ]; do sleep 0.05; done; echo hot", background=True)
    waiting = start_turn(app, job, "turn_ended", mode="full")
    app.provider.script([Say("Let me see."), Hold(threading.Event())])
    tab = (streaming := app.session()).tab()
    streaming.send("prompt", text="Think")
    tab.until("delta")
    wait((workspace / "begun").exists)
    before = {session: session.events() for session in (edited, counting, asking, writing, waiting, streaming)}

    released.remove(how)
    (workspace / "stopped").touch()
    wait((workspace / "unwatched").exists)
    app.start()
    counting.until("recovered")
    (workspace / "upgraded").touch()

    events = counting.finished(2)
    [result] = data_of("tool_result", events)
    assert result["text"] == "".join(f"{number}\n" for number in range(1, 301)) + "\n[Exit status 7.]"
    assert (workspace / "runs").read_text() == "ran\n"
    assert [it["text"] for it in data_of("user_message", events)] == ["Go", "Then the cups"]
    for session in (asking, writing):
        [question] = data_of("question", before[session])
        session.send("answer", question=question["question"], value="allow")
        assert len(data_of("question", session.finished())) == 1
    assert (workspace / "allowed").read_text() == "allowed\n" and (workspace / "milk.txt").read_text() == "Milk\n"
    assert data_of("job_ended", waiting.finished(2))[0]["output"] == "cold\nhot\n"
    streaming.finished()
    for session, known in before.items():
        events = session.events()
        assert [(it["type"], it["at"]) for it in events[: len(known)]] == [(it["type"], it["at"]) for it in known]
        assert {it["reason"] for it in data_of("turn_ended", events)} == {"done"}
        assert app.http.get(f"/s/{session.id}").is_success
    undo(edited, message)


def test_its_backup_and_its_export_open_and_a_turn_of_it_is_undone(released):
    app = released.start()
    session, message = edit_tea(app)
    known, export = session.events(), app.http.get(f"{session.path}/export?format=jsonl").content
    released.command("backup", str(app.root / "backup.tar.gz"))
    session.ask("Too late for the backup")
    released.remove()

    assert app.command("restore", str(app.root / "backup.tar.gz")).returncode == 0
    app.start()
    assert [it["at"] for it in session.events()] == [it["at"] for it in known]
    copy = Session(app, app.http.post("/api/sessions/import", content=export).raise_for_status().json()["id"])
    copy.ask("And now?")
    assert all(words in json.dumps(app.provider.requests[-1].body) for words in ("Be gentle", "Pour", "Gentler."))
    undo(session, message)
