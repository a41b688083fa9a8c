import json
import os
import pty
import signal
import socket
import subprocess
import termios
import threading
import uuid
from contextlib import suppress

import pytest

from tests.support.provider import Call, CutOff, Fail, Hold, Raw, Say
from tests.support.provider.gemini import ending
from tests.support.server import data_of
from tests.support.waiting import wait
from tools.ask import NOBODY


class Running:
    """`moorage run` in the background."""

    def __init__(self, app, *arguments):
        self._out, self._err = (app.root / f"{uuid.uuid4().hex}.txt" for _ in range(2))
        self._out.touch()
        self._err.touch()
        self.process = app.launch_command("run", *arguments, stdout=self._out, stderr=self._err)

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def status(self):
        return self.process.wait(90)


def prompts(session):
    return [message["text"] for message in data_of("user_message", session.events())]


def busy(session, provider, *then):
    """Starts a turn that lasts until the returned event is set."""
    go_on = threading.Event()
    provider.script([Say("Not yours."), Hold(go_on)], *then)
    tab = session.tab()
    tab.send("prompt", text="first")
    tab.until("delta")
    return go_on


def test_the_answer_goes_to_stdout_and_the_rest_to_stderr(shared_app, shared_provider, tmp_path):
    shared_provider.script([Say("Looking."), Call("bash", command="pwd; exit 3")], Say(["All ", "done."]))
    first = shared_app.command("run", "Where", "am I?", cwd=tmp_path, cold=True)
    assert (first.returncode, first.stdout) == (0, "Looking.\nAll done.\n")
    [made] = shared_app.get("/api/sessions", workspace=str(tmp_path))["sessions"]
    assert first.stderr.splitlines() == [
        f"{shared_app.url}/s/{made['id']}",
        "• bash pwd; exit 3",
        "  ✗ [Exit status 3.]",
    ]

    shared_app.session()  # later, but in another folder
    second = shared_app.command("run", "-c", "-m", "openai-responses/m", "Again", cwd=tmp_path)
    assert (second.returncode, second.stdout) == (0, "ok\n")
    assert shared_provider.requests[-1].api == "openai-responses" and "Where am I?" in shared_provider.requests[-1].text


def test_stdin_is_the_prompt_or_a_part_of_it_and_json_is_the_turn(shared_app, shared_session):
    shared_app.command("run", "-s", shared_session.id, input="\ufeffone\r\ntwo\r\n".encode())
    ended = shared_app.command("run", "-s", shared_session.id, "--json", "Review:", "-", input="a diff")
    assert prompts(shared_session) == ["one\ntwo", "Review:\n\na diff"]
    frames = [json.loads(line) for line in ended.stdout.splitlines()]
    stored = [frame for frame in frames if "seq" in frame]
    assert (frames[0]["type"], frames[-1]["type"]) == ("turn_started", "turn_ended") and data_of("delta", frames)
    assert stored == shared_session.events(after=stored[0]["seq"] - 1)[: len(stored)]


def test_a_failed_turn_is_status_1(shared_app, shared_provider):
    shared_provider.script(Fail(401, "Incorrect API key provided"))
    ended = shared_app.command("run", "hello")
    assert (ended.returncode, ended.stdout) == (1, "") and "key" in ended.stderr


@pytest.mark.slow
def test_gemini_is_asked_again_after_an_unusable_answer_and_then_it_is_status_1(shared_app, shared_provider):
    answers = [Raw([ending(reason)]) for reason in ("STOP", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL")]
    shared_provider.script(*answers)
    ended = shared_app.command("run", "-m", "google-generative-ai/m", "hello")
    assert (ended.returncode, ended.stdout) == (1, "") and "UNEXPECTED_TOOL_CALL”. It was asked 3 times" in ended.stderr


def test_it_fails_rather_than_wait_for_a_quota(shared_app, shared_provider):
    shared_provider.script(Fail(429, "The usage limit has been reached", {"retry-after": "7200"}))
    ended = shared_app.command("run", "hello")
    assert (ended.returncode, ended.stdout) == (1, "") and "usage limit" in ended.stderr


@pytest.mark.parametrize(
    ("arguments", "input", "environment", "told"),
    [
        ([], " \n", {}, "empty"),
        ([], "é" * 600_000, {}, "over 1 MB"),
        (["-s", "no/such", "hi"], "", {}, "no"),
        (["-c", "hi"], "", {}, "no session in"),
        (["-m", "nobody/nothing", "hi"], "", {}, "nobody/nothing"),
        (["--sandbox", "ofline", "hi"], "", {}, "offline"),
        (["--file", "missing.txt", "hi"], "", {}, "missing.txt"),
        (["hi"], "", {"MOORAGE_TOKEN": "wrong"}, "MOORAGE_TOKEN"),
        (["hi"], "", {"MOORAGE_HOME": "elsewhere"}, "No server"),
    ],
    ids=["empty", "huge", "session", "continue", "model", "sandbox", "file", "token", "home"],
)
def test_what_cannot_start_is_status_2_and_one_line(shared_app, tmp_path, arguments, input, environment, told):
    ended = shared_app.command("run", *arguments, input=input, cwd=tmp_path, env=shared_app.env | environment)
    assert ended.returncode == 2 and told in ended.stderr and ended.stderr.count("\n") == 1
    assert not shared_app.get("/api/sessions", workspace=str(tmp_path))["sessions"]


def test_a_prompt_that_has_to_wait_follows_only_its_own_turn(shared_app, shared_provider, shared_session):
    go_on = busy(shared_session, shared_provider, Say("Yours."))
    run = Running(shared_app, "-s", shared_session.id, "second")
    wait(lambda: "waits" in run.err)
    go_on.set()
    assert (run.status(), run.out) == (0, "Yours.\n")


def test_ctrl_c_withdraws_a_waiting_prompt_and_an_abort_holds_it(shared_app, shared_provider, shared_session):
    busy(shared_session, shared_provider)
    withdrawn, held = (Running(shared_app, "-s", shared_session.id, text) for text in ("second", "third"))
    wait(lambda: "waits" in withdrawn.err and "waits" in held.err)
    withdrawn.process.send_signal(signal.SIGINT)
    assert withdrawn.status() == 130 and shared_app.get(shared_session.path)["status"] == "working"
    shared_session.send("abort")
    assert held.status() == 4 and "held" in held.err and prompts(shared_session) == ["first"]


def test_a_prompt_that_is_held_behind_a_summary_does_not_wait_for_ever(app, provider, session):
    session.ask("first")
    session.until("titled")
    provider.side = lambda request: [Hold(threading.Event())]
    session.send("compact")
    held = Running(app, "-s", session.id, "second")
    wait(lambda: "waits" in held.err)
    session.send("abort")
    assert held.status() == 4 and "held" in held.err


@pytest.mark.parametrize(("by", "status"), [("ctrl-c", 130), ("a tab", 3)])
def test_a_stopped_turn_has_a_status_of_its_own(shared_app, shared_provider, shared_session, by, status):
    shared_provider.script([Say("So far"), Hold(threading.Event())])
    run = Running(shared_app, "-s", shared_session.id, "Talk")
    wait(lambda: run.out)
    run.process.send_signal(signal.SIGINT) if by == "ctrl-c" else shared_session.send("abort")
    assert (run.status(), run.out) == (status, "So far\n")
    assert shared_app.get(shared_session.path)["outcome"] == "aborted"


def test_with_no_terminal_the_model_decides_and_an_approval_waits(shared_app, shared_provider, shared_session):
    shared_provider.script(Call("ask", question="Which one?"), Call("bash", command="touch it"))
    ended = shared_app.command("run", "-s", shared_session.id, "--mode", "ask", "Pick")
    assert ended.returncode == 4 and "Which one?" in ended.stderr and "touch it" in ended.stderr
    assert [it["text"] for it in data_of("tool_result", shared_session.events())] == [NOBODY]
    assert shared_app.get(shared_session.path)["status"] == "waiting"
    behind = shared_app.command("run", "-s", shared_session.id, "And then")
    assert behind.returncode == 4 and "waits behind it" in behind.stderr


def test_a_question_waits_for_a_person_who_has_joined_in(shared_app, shared_provider, shared_session):
    shared_provider.script([Say("So far"), Hold(hold := threading.Event())], Call("ask", question="Which one?"))
    run = Running(shared_app, "-s", shared_session.id, "Pick")
    wait(lambda: run.out)
    shared_session.send("steer", text="Ask me")
    hold.set()
    assert run.status() == 4 and shared_app.get(shared_session.path)["status"] == "waiting"


def test_a_terminal_is_asked_and_is_sent_no_escapes(shared_app, shared_provider, shared_session):
    questions = (Call("ask", question="Which?", choices=["red", "green"]), Call("ask", question="Why?"))
    shared_provider.script(*questions, Say("\x1b]52;c;eA==\x07Fine."))
    keyboard, terminal = pty.openpty()
    run = shared_app.spawn("run", "-s", shared_session.id, "Pick", stdout=terminal, stderr=terminal)
    screen = bytearray()

    def read_until(text):
        while text not in screen:
            screen.extend(os.read(keyboard, 4096))

    read_until(b"2. green")
    os.write(keyboard, b"2\n")
    read_until(b"? Why?")
    shared_session.send("answer", question=data_of("question", shared_session.events())[1]["question"], value="tab")
    read_until(b"Fine.")
    assert run.wait(90) == 0 and b"\x1b" not in screen
    assert [answer["value"] for answer in data_of("answered", shared_session.events())] == ["green", "tab"]
    os.close(keyboard)
    os.close(terminal)


def test_a_background_childs_questions_are_asked_and_the_result_covers_it(unstarted, provider):
    app, value = unstarted, "a-value-that-nobody-sees"
    (app.home / "models.json").write_text(json.dumps(provider.models_json(cost={"input": 10, "output": 10})))
    child = iter([Call("ask", question="The key?", secret="KEY"), Call("bash", command="touch a"), Say("Found.")])
    provider.script(Call("task", prompt="Dig", background=True))

    def reply(request):
        if "Delegate" not in request.text:
            return next(child)
        return Say("Final." if "Found." in request.text else "Started.")

    provider.otherwise = reply
    keyboard, terminal = pty.openpty()
    run = app.start().spawn("run", "--result", "--mode", "ask", "Delegate", stdout=subprocess.PIPE, stderr=terminal)
    screen = bytearray()
    for shown, typed in ((b"value of KEY", value), (b"Any other text", "not that file")):
        while shown not in screen:
            screen.extend(os.read(keyboard, 4096))
        os.write(keyboard, f"{typed}\n".encode())
    result = json.loads(run.communicate(timeout=90)[0])
    assert (run.returncode, result["text"]) == (0, "Final.") and b"A sub-agent asks" in screen
    assert result["cost"] > app.get("/api/sessions", parent=result["session"])["sessions"][0]["spending"]["cost"] > 0
    assert value.encode() not in screen and termios.tcgetattr(terminal)[3] & termios.ECHO
    assert app.get("/api/secrets")["secrets"][0]["name"] == "KEY"
    assert any("They said: not that file" in each.text for each in provider.requests)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("reply", "status", "outcome"),
    [(Raw([ending("SAFETY")]), 5, "declined"), ([Say("Half"), CutOff()], 1, "error")],
)
def test_an_answer_that_is_declined_or_cut_off_is_no_success(shared_app, shared_provider, reply, status, outcome):
    shared_provider.script(reply)
    ended = shared_app.command("run", "--result", "-m", "google-generative-ai/m", "hello")
    assert (ended.returncode, json.loads(ended.stdout)["outcome"]) == (status, outcome)


def test_a_timeout_stops_the_turn(shared_app, shared_provider, shared_session):
    shared_provider.otherwise, usual = (lambda _: [Hold(threading.Event())]), shared_provider.otherwise
    ended = shared_app.command("run", "-s", shared_session.id, "--timeout", "0.8", "--result", "Talk")
    shared_provider.otherwise = usual
    assert (ended.returncode, json.loads(ended.stdout)["outcome"]) == (124, "timeout")
    assert shared_app.get(shared_session.path)["status"] == "idle"


def test_a_broken_connection_repeats_no_text(app, provider, session):
    go_on = threading.Event()
    provider.script([Say("One, "), Hold(go_on), Say("two.")])
    with Relay(app.port) as relay:
        (app.home / "address").write_text(relay.url)
        run = Running(app, "-s", session.id, "Count")
        wait(lambda: run.out)
        relay.cut()
        wait(lambda: relay.passed.count(b'"One, "') == 2)
        go_on.set()
        assert (run.status(), run.out) == (0, "One, two.\n")


def test_it_follows_the_turn_through_a_crash_to_another_port_with_the_homes_token(unstarted, provider):
    app = unstarted
    del app.env["MOORAGE_TOKEN"]
    command = "touch began; until [ -e go ]; do sleep 0.05; done"
    provider.script([Say("Before."), Call("bash", command=command)], Say("After."))
    run = Running(app.start(), "Work")
    wait((app.workspace / "began").exists, 90)
    app.crash()
    (app.workspace / "go").touch()
    app.launch("--port", "0")
    assert (run.status(), run.out) == (0, "Before.\nAfter.\n") and run.err.count("• bash") == 1


class Relay:
    """Passes connections on to a port, until they are cut."""

    def __init__(self, port):
        self._port, self._listener, self._sockets, self.passed = port, socket.create_server(("127.0.0.1", 0)), [], b""
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                self.passed += data
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
