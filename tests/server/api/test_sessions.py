import json
from datetime import datetime
from urllib.parse import quote

import pytest

from tests.support.provider import Say
from tests.support.server import data_of
from tests.support.waiting import wait

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def folder(tmp_path):
    """A workspace of the test's own, which sets its sessions apart on the shared server."""
    return str(tmp_path)


def ids(page):
    return [session["id"] for session in page["sessions"]]


def test_a_session_needs_no_fields(shared_app):
    made = shared_app.http.post("/api/sessions")
    assert made.status_code == 201 and made.json() == shared_app.get(f"/api/sessions/{made.json()['id']}")
    expected = {"workspace": str(shared_app.workspace), "model": "openai-completions/m", "status": "idle"}
    assert expected.items() <= made.json().items()


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"workspace": "/no/such/folder"}, 400, "not a folder"),
        ({"model": "nobody/nothing"}, 400, "nobody/nothing"),
        ({"mode": "reckless"}, 422, "mode"),
        ({"sandbx": "offline"}, 422, "sandbx"),
    ],
)
def test_a_session_that_cannot_be_as_asked_is_refused(shared_app, fields, status, message):
    refused = shared_app.http.post("/api/sessions", json=fields)
    assert refused.status_code == status and message in refused.json()["error"]["message"]


def test_a_body_that_is_not_marked_as_json_is_told_so(shared_app):
    refused = shared_app.http.post("/api/sessions", data={"mode": "full"})
    assert refused.status_code == 415 and "Content-Type: application/json" in refused.text


def test_pages_hold_each_session_once_the_latest_first(shared_app, folder):
    made = {shared_app.session(workspace=folder).id for _ in range(5)}
    pages = [shared_app.get("/api/sessions", workspace=folder, limit=2)]
    while pages[-1]["next"]:
        pages.append(shared_app.get("/api/sessions", workspace=folder, limit=2, cursor=pages[-1]["next"]))
    listed = [session for page in pages for session in page["sessions"]]
    assert [len(page["sessions"]) for page in pages] == [2, 2, 1] and {each["id"] for each in listed} == made
    times = [datetime.fromisoformat(each["active_at"]) for each in listed]
    assert times == sorted(times, reverse=True)


def test_renaming_pinning_and_archiving(shared_app, folder):
    session, other = shared_app.session(workspace=folder), shared_app.session(workspace=folder)
    changed = shared_app.http.patch(session.path, json={"title": " Mine\n", "pinned": True}).json()
    assert (changed["title"], changed["pinned"]) == ("Mine", True)
    assert ids(shared_app.get("/api/sessions", workspace=folder, pinned=True)) == [session.id]
    shared_app.http.patch(session.path, json={"archived": True})
    assert ids(shared_app.get("/api/sessions", workspace=folder)) == [other.id]
    assert ids(shared_app.get("/api/sessions", workspace=folder, archived=True)) == [session.id]
    assert shared_app.http.patch(session.path, json={"title": " "}).status_code == 400


def test_a_search_result_carries_its_hit_until_the_session_is_deleted(shared_app, shared_provider, shared_session):
    shared_provider.script(Say("It lives in Zürich, mostly."))
    [answer] = [event for event in shared_session.ask("Where?") if event["type"] == "assistant_message"]
    [found] = shared_app.get("/api/sessions", q="zurich")["sessions"]
    assert found["hit"] == {"seq": answer["seq"], "before": "It lives in ", "match": "Zürich", "after": ", mostly."}
    assert shared_app.http.delete(shared_session.path).status_code == 204
    assert ids(shared_app.get("/api/sessions", q="zurich")) == []
    for path in ("", "/events", "/messages", "/jobs"):
        assert shared_app.http.get(shared_session.path + path).status_code == 404
    assert shared_app.http.delete(shared_session.path).status_code == 404


def test_a_repeated_command_is_acknowledged_and_acts_once(shared_session):
    assert [shared_session.send("prompt", id="same", text="once") for _ in range(2)] == ["same", "same"]
    assert len(data_of("user_message", shared_session.finished())) == 1
    assert not data_of("message_queued", shared_session.events())


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ({"type": "prompt", "text": "x" * 1_000_001}, 422, "text: the text is over 1 MB"),
        ({"type": "x" * 100_000}, 422, "'prompt'"),
        ({"type": "prompt"}, 422, "text: Field required"),
        ({"type": "configure", "sandbx": "offline"}, 422, "sandbx: Extra inputs"),
        ({"type": "prompt", "text": " "}, 400, "empty"),
        ({"type": "prompt", "text": "see", "attachments": ["nothing.png"]}, 404, "nothing.png"),
        ({"type": "answer", "question": "q", "value": "allow"}, 409, "not open"),
    ],
)
def test_a_refused_command_gets_a_short_reason_and_stores_nothing(shared_app, shared_session, command, status, message):
    refused = shared_app.http.post(f"{shared_session.path}/commands", json={"id": "1", **command})
    assert refused.status_code == status and message in refused.json()["error"]["message"] and len(refused.text) < 500
    assert len(shared_session.events()) == 1


def test_events_page_forwards_and_messages_backwards(shared_app, shared_session):
    for text in ("one", "two"):
        shared_session.ask(text)
    events = shared_session.events()
    assert shared_app.get(f"{shared_session.path}/events", after=2, limit=3)["events"] == events[2:5]
    last = shared_app.get(f"{shared_session.path}/messages", limit=2)
    first = shared_app.get(f"{shared_session.path}/messages", limit=2, before=last["older"])
    assert [each["text"] for each in data_of("user_message", last["events"])] == ["two"]
    assert first["older"] is None and (first["events"] + last["events"])[: len(events)] == events


ODD_TEXT = ["\0", "\ud800", "9" * 30, "9" * 5000, "-1", "nan", "../..", "'\"%_\\", "é" * 300, "1.\0", ""]
ODD_JSON = [*map(json.dumps, ODD_TEXT), "9" * 5000, "1e999", "NaN", "null", "[]", "{}", "[" * 900 + "]" * 900]


def assert_sound(response):
    assert response.status_code < 500, (response.request.url, response.request.content[:100])
    if response.status_code >= 400:
        assert response.json()["error"]["message"] and len(response.content) < 3000


@pytest.mark.slow
def test_no_odd_address_is_a_fault(shared_app, shared_session):
    for path, methods in shared_app.get("/api/openapi.json")["paths"].items():
        for parameter in methods.get("get", {}).get("parameters", ()):
            for odd in ODD_TEXT:
                value = quote(odd, safe="", errors="surrogatepass")
                address = path.replace(f"{{{parameter['name']}}}", value).replace("{id}", shared_session.id)
                assert_sound(shared_app.http.get(f"{address}?{parameter['name']}={value}"))


@pytest.mark.parametrize(
    ("method", "path", "bodies"),
    [
        ("POST", "/api/sessions", ['{"workspace": @}', '{"model": @}', '{"thinking": @}', "{@: 1}", "@"]),
        ("PATCH", "{session}", ['{"title": @}', '{"pinned": @}', "@"]),
        ("PUT", "/api/spending/caps", ['{"day": @}', "@"]),
        (
            "POST",
            "{session}/commands",
            [
                '{"id": @, "type": "abort"}',
                '{"id": "a", "type": @}',
                '{"id": "b", "type": "configure", "model": @}',
                '{"id": "c", "type": "stop_job", "job": @}',
                '{"id": "d", "type": "steer", "text": "", "attachments": [@]}',
                '{"id": "e", "type": "mark_seen", @: @}',
            ],
        ),
    ],
)
def test_no_odd_body_is_a_fault(shared_app, shared_session, method, path, bodies):
    for body in [body.replace("@", odd) for body in bodies for odd in ODD_JSON] + ["[" * 100_000, b"\xff\xfe\xfd"]:
        assert_sound(
            shared_app.http.request(method, path.format(session=shared_session.path), content=body, headers=JSON)
        )
    assert shared_app.get("/api/sessions")["sessions"]


def test_the_settings_bound_the_list_and_expire_the_archive(unstarted):
    unstarted.env |= {"SESSION_LIST_LIMIT": "1", "PI_WEBUI_SESSION_LIST_MAX_LIMIT": "2"}
    app = unstarted.start()
    archived, kept, _ = (app.session() for _ in range(3))
    assert [len(ids(app.get("/api/sessions", **limit))) for limit in ({}, {"limit": 99})] == [1, 2]
    app.http.patch(archived.path, json={"archived": True})
    app.stop()
    app.env["MOORAGE_RETENTION_DAYS"] = "0.00000001"
    app.start()
    wait(lambda: app.http.get(archived.path).status_code == 404)
    assert app.get(kept.path)
