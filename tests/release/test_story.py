"""The story's sessions, which between them have every kind of event, are copied, saved, restored and taken back."""

import pytest

from tests.release import kinds, record, story
from tests.support.fuzz import assert_showable
from tests.support.provider import Provider
from tests.support.server import Moorage, Session, data_of
from tests.support.waiting import wait

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PARTS = (
    *("worked", "steered", "troubled", "planned", "hooked", "forked", "imported", "delivered", "committed"),
    *("scheduled", "branched", "moved", "child", "waiting"),
)
WITHOUT_CHECKPOINTS = ("forked", "imported", "moved")


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The server and its sessions. The tests that change them come last."""
    with Provider() as provider, Moorage(tmp_path_factory.mktemp("story"), provider) as app:
        record.start(app).device()
        yield app, story.play(app)
    assert not provider.refused


def conversation(session):
    """The messages and results of the branch that is shown, without the ids that a copy changes."""
    events = session.app.get(f"{session.path}/messages", limit=200)["events"]
    texts = [it["data"]["text"] for it in events if it["type"] in ("user_message", "tool_result")]
    answers = [
        block.get("text") or block.get("name") for it in data_of("assistant_message", events) for block in it["blocks"]
    ]
    return [text.replace(session.id, "ID") for text in texts], answers


def go_on(session):
    """Runs a turn, which the provider refuses unless its request is valid."""
    after = session.events()[-1]["seq"]
    session.send("prompt", text="Go on", unattended=True)
    assert data_of("turn_ended", session.until("turn_ended", after=after))[-1]["reason"] == "done"
    assert not session.app.provider.refused
    assert_showable(session)


def test_it_holds_every_kind_of_event_and_of_record(played):
    app, sessions = played
    assert kinds.missing_from(app.home) == [] and tuple(sessions) == PARTS
    assert set().union(*kinds.LEFT_OUT.values()) < kinds.record_kinds()


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("way", ["fork", "export"])
def test_a_copy_has_the_conversation_and_goes_on(played, part, way):
    app, sessions = played
    assert_showable(original := sessions[part])
    if way == "fork":
        answer = app.http.post(f"{original.path}/fork", json={})
    else:
        answer = app.http.post("/api/sessions/import", content=app.http.get(f"{original.path}/export").content)
    assert answer.status_code == 201, answer.text
    copy = Session(app, answer.json()["id"])
    texts, answers = conversation(original)
    closed = ["No result was recorded."] * (part == "waiting")
    assert conversation(copy) == (texts + closed, answers)
    assert [note for it in data_of("imported", copy.events()) for note in it["notes"] if "worktree" not in note] == []
    go_on(copy)


def test_a_fork_can_start_at_any_event(played):
    app, sessions = played
    for original in sessions["worked"], sessions["steered"], sessions["hooked"]:
        for seq in {event["type"]: event["seq"] for event in original.events()}.values():
            answer = app.http.post(f"{original.path}/fork", json={"seq": seq})
            assert answer.status_code == 201, (seq, answer.text)
            go_on(Session(app, answer.json()["id"]))


def test_a_restored_backup_has_it_all(played):
    app, sessions = played
    addresses = (*record.ADDRESSES[2:], "/api/trust", "/api/worktrees")
    addresses += tuple(f"{session.path}/changes" for session in sessions.values())
    events = {part: session.events() for part, session in sessions.items()}
    answers = {address: app.get(address) for address in addresses}
    assert app.command("backup", str(app.root / "backup.tar.gz")).returncode == 0
    assert app.stop() == 0
    assert app.command("restore", str(app.root / "backup.tar.gz")).returncode == 0
    app.start()
    for part, session in sessions.items():
        assert session.events()[: len(events[part])] == events[part], part
    assert {address: app.get(address) for address in addresses} == answers
    assert kinds.missing_from(app.home) == ["device", "share"]  # A restore ends these.


@pytest.mark.parametrize("part", [part for part in PARTS if part != "child"])
def test_each_message_is_rewound_and_the_rewinds_are_undone(played, part):
    app, session = played[0], played[1][part]

    def rewind(seq):
        after = session.events()[-1]["seq"]
        session.send("rewind", seq=seq, files=part not in WITHOUT_CHECKPOINTS)
        events = session.until("rewound", after=after)
        wait(lambda: app.get(session.path)["status"] == "idle")
        assert_showable(session)
        return next(it["seq"] for it in events if it["type"] == "rewound")

    def files():
        workspace = app.root / app.get(session.path)["workspace"]
        return {path.name: path.read_text() for path in workspace.glob("*.txt")}

    before = conversation(session), files()
    shown = app.get(f"{session.path}/messages", limit=200)["events"]
    rewinds = [rewind(it["seq"]) for it in reversed(shown) if it["type"] == "user_message"]
    assert conversation(session) == ([], [])
    assert not {"worked": {"coffee.txt"}, "branched": {"cups.txt"}}.get(part, set()) & files().keys()
    for seq in reversed(rewinds):
        rewind(seq)
    assert (conversation(session), files()) == before
    go_on(session)
