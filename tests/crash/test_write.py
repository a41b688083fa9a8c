"""A server that is killed just before or just after it replaces a file."""

import pytest

from tests.support.provider import Call
from tests.support.server import data_of
from tests.support.undo import texts

PRELUDE = """
import os, signal
real = os.replace

def replace(old, new, **folders):
    is_fatal = str(new) == "tea" and os.path.exists({mark!r})
    if {is_made} or not is_fatal:
        real(old, new, **folders)
    if is_fatal:
        os.unlink({mark!r})
        os.kill(os.getpid(), signal.SIGKILL)

os.replace = replace
"""
JOB = Call("bash", command="sleep 600", background=True)
"""While it runs, each checkpoint gives it what has changed."""

pytestmark = pytest.mark.slow


def last(type, events):
    return [event["seq"] for event in events if event["type"] == type][-1]


def changed(session, **query):
    return [file["path"] for file in session.app.http.get(f"{session.path}/changes", params=query).json()["files"]]


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("is_made", [False, True])
def test_a_write_counts_once_if_it_was_made(unstarted, provider, is_made, later):
    app, mark = unstarted, unstarted.root / "die"
    app.prelude = PRELUDE.format(mark=str(mark), is_made=is_made)
    session = app.start().session()
    provider.script(Call("bash", command="printf green > tea"), JOB)
    first = last("user_message", session.ask("Brew"))
    mark.touch()
    provider.script(Call("write", path="tea", content="black"))
    session.tab().send("prompt", text="Change it")
    app.process.wait(60)
    app.start()
    second = last("user_message", session.until("turn_ended", 2))
    if later:
        provider.script(Call("read", path="tea"), Call("write", path="tea", content="white"))
        session.ask("Again")

    assert changed(session, turn=second) == ["tea"] * is_made
    session.send("rewind", seq=first, files=True)
    assert data_of("restored", session.until("restored"))[0]["skipped"] == 0
    assert "tea" not in texts(app.workspace)


def test_what_a_revert_has_written_is_not_taken_for_a_jobs_work(unstarted, provider):
    app, mark = unstarted, unstarted.root / "die"
    (app.workspace / "tea").write_text("green")
    app.prelude = PRELUDE.format(mark=str(mark), is_made=True)
    session = app.start().session()
    provider.script(JOB, Call("write", path="tea", content="black"))
    seq = last("user_message", session.ask("Brew"))
    mark.touch()
    session.tab().send("revert", seq=seq, path="tea")
    app.process.wait(60)
    app.start()
    session.until("restored")
    assert changed(session, turn=seq) == ["tea"]
    assert (texts(app.workspace), changed(session)) == ({"tea": "green"}, [])
