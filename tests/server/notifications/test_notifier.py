"""Push notifications, through the real Apprise to a service on loopback."""

import threading

import pytest

from tests.support.inbox import SECRET, Inbox
from tests.support.pages import titled
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.server import data_of
from tests.support.waiting import wait

# For the tests that do nothing within the grace period.
HASTY = "from server.notifications import notifier; notifier.GRACE_SECONDS = 0.2"


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def app(unstarted, inbox):
    """Not yet started."""
    unstarted.env |= {"MOORAGE_NOTIFY_URLS": inbox.address(), "MOORAGE_PUBLIC_URL": "https://box.example/moor"}
    return unstarted


def start_hasty(app):
    app.prelude = HASTY
    return app.start()


def asking(app, title):
    session = titled(app, title)
    app.provider.script(Call("ask", question="Which\nharbour?"))
    session.send("prompt", text="Go")
    session.question = data_of("question", session.until("question"))[0]["question"]
    return session


def test_an_end_a_failure_a_question_and_an_approval_are_told_with_a_link(app, provider, inbox):
    start_hasty(app)
    done, failed = titled(app, "Café <b>"), titled(app, "Broken")
    done.ask("Go")
    provider.script(Fail(401, "Bad key"))
    [end] = data_of("turn_ended", failed.ask("Go"))
    waiting = asking(app, "Curious")
    careful = titled(app, "Careful", mode="ask")
    provider.script(Call("write", path=".env", content="KEY=private"))
    careful.send("prompt", text="Go")
    assert inbox.titles_until("Careful") == ["Café <b>", "Broken", "Curious", "Careful"]
    link = "https://box.example/moor/s"
    assert [(each["type"], *each["message"].splitlines()) for each in inbox.messages] == [
        ("success", "Finished.", f"{link}/{done.id}"),
        ("failure", f"Failed: {end['message']}", f"{link}/{failed.id}"),
        ("warning", "Waiting for you: Which harbour?", f"{link}/{waiting.id}"),
        ("warning", "Approval needed: Create .env", f"{link}/{careful.id}"),
    ]


def test_what_was_seen_stopped_paused_or_deleted_is_no_news(app, provider, inbox):
    app.start()
    seen, deleted = titled(app, "Seen"), titled(app, "Deleted")
    seen.ask("Go")
    seen.send("mark_seen")
    deleted.ask("Go")
    app.http.delete(deleted.path)
    asking(app, "Question seen").send("mark_seen")
    asking(app, "Stopped").send("abort")
    paused = asking(app, "Paused")
    paused.send("pause")
    paused.send("answer", question=paused.question, value="Kiel")
    paused.until("tool_result")
    titled(app, "Last").ask("Go")
    assert inbox.titles_until("Last") == ["Last"] and app.get(paused.path)["status"] == "waiting"


def test_queued_turns_are_told_once_after_the_last(app, provider, inbox):
    start_hasty(app)
    first, second, session = threading.Event(), threading.Event(), titled(app, "Queued")
    provider.script([Say("One"), Hold(first)], [Say("Two"), Hold(second)])
    tab = session.tab()
    session.send("prompt", text="One")
    session.send("follow_up", text="Two")
    first.set()
    tab.until("turn_ended")
    tab.until("delta")
    titled(app, "Between").ask("Go")
    assert inbox.titles_until("Between") == ["Between"]
    second.set()
    assert inbox.titles_until("Queued") == ["Between", "Queued"]


def test_a_restart_repeats_nothing_and_loses_nothing(app, inbox):
    app.start()
    waiting, done = asking(app, "Asked"), titled(app, "Done")
    done.ask("Go")
    inbox.titles_until("Done")
    titled(app, "Just before").ask("Go")
    app.crash()
    start_hasty(app)
    app.http.patch(done.path, json={"title": "Renamed"})
    app.http.patch(waiting.path, json={"pinned": True})
    titled(app, "Last").ask("Go")
    assert inbox.titles_until("Last") == ["Asked", "Done", "Just before", "Last"]


def test_a_stuck_or_failing_service_holds_up_nothing_and_its_secret_is_not_logged(unstarted, inbox):
    unstarted.env["MOORAGE_NOTIFY_URLS"] = ", ".join(map(inbox.address, ("stuck", "down", "ok")))
    app = start_hasty(unstarted)
    session = titled(app, "One")
    session.ask("Go")
    titled(app, "Two").ask("Go")
    assert inbox.titles_until("Two") == ["One", "Two"] and inbox.stuck.wait(30)
    assert inbox.messages[0]["message"].endswith(f"{app.url}/s/{session.id}")
    line = "Address 2 of MOORAGE_NOTIFY_URLS (JSON) did not take a notification: it answered 500."
    wait(lambda: line in app.log.read_text())
    assert app.stop() == 0 and SECRET not in app.log.read_text()


@pytest.mark.parametrize("bad", [f"nosuchservice://{SECRET}", f"tgram://{SECRET}/1", f"json://[{SECRET}"])
def test_a_bad_address_ends_the_start_with_one_line_that_keeps_its_secret(unstarted, inbox, bad):
    unstarted.env["PI_WEBUI_NOTIFY_URLS"] = f"{inbox.address()},{bad}"
    ended = unstarted.command("--port", str(unstarted.port), "--no-open")
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1 and "Address 2 of PI_WEBUI_NOTIFY_URLS" in line and SECRET not in line


def test_apprise_is_not_loaded_without_an_address(unstarted):
    unstarted.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = unstarted.start().log.read_text()
    assert (
        " server.notifications.apprise_address" in imported
        and " apprise" not in imported
        and " pypdfium2" not in imported
    )
