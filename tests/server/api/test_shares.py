"""Shared views as a guest gets them, and the warning about keys."""

import json
import re
import threading

import pytest
from websockets.exceptions import ConnectionClosed

from broker.sharing.excerpts import GUEST_TOOLS, HIDDEN_TOOLS
from broker.sharing.guests import PAGE_MESSAGES
from server.middleware.limits import MAX_GUESTS_PER_LINK
from tests.support.modes import bash
from tests.support.pi import PiSession, png, text
from tests.support.provider import Call, Hold, Say, Think
from tests.support.server import Session, data_of

KEY = "ghp_" + "q7Zk2mXw9TfB4nLc8RvY3hJd6PsG1aUe5oKi"


class Link:
    def __init__(self, session, **fields):
        answer = session.app.http.post(f"{session.path}/shares", json=fields)
        assert answer.status_code == 201, answer.text
        self.app, self.made = session.app, answer.json()
        self.path = self.made["url"][self.made["url"].index("/shared/") :]
        self.own_path = f"{session.path}/shares/{self.made['id']}"

    def get(self, rest=""):
        return self.app.client().get(self.path + rest)

    def socket(self):
        return self.app.tab(headers={}, path=f"{self.path}/live").socket


def read_until(socket, words):
    seen = ""
    while words not in seen:
        seen += socket.recv(30)
    return seen


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        read_until(socket, "\0")
    return closed.value.rcvd.code


def test_a_guest_and_an_export_get_the_conversation_and_nothing_behind_it(app, provider):
    (app.workspace / "AGENTS.md").write_text("INSTRUCTED. DB_PASSWORD=greengage")
    hook = {"matcher": "find", "hooks": [{"type": "command", "command": "echo HOOKED >&2; exit 2"}]}
    (app.home / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [hook]}}))
    other, session = app.session(), app.session()
    other.ask("kettle ELSEWHERE")
    session.ask("First")
    events = session.ask("ABANDONED")
    session.send("rewind", seq=next(it["seq"] for it in events if it["type"] == "user_message"))
    link = Link(session)
    socket = link.socket()
    provider.script(
        Call("memory", action="add", scope="user", text="REMEMBERED"),
        Call("read", path=str(app.home / "memory" / "user.md")),
        Call("memory", action="search", text="kettle"),
        Call("find", pattern="*"),
        Call("write", path="tea.py", content="steep = 4\n"),
        Say("I logged in with greengage. <b>Done</b>, see [it](tea.py)."),
    )
    session.send("prompt", text=f"Use {KEY}")
    [asked] = data_of("question", session.until("question"))
    session.send("answer", question=asked["question"], value="allow")
    session.finished(3)
    for command in (f"cat {app.home}/memory/user.md", "echo PRINTED"):
        session.send("shell", command=command)
    session.until("job_ended", 2)
    log = json.dumps(session.events())
    hidden = ("INSTRUCTED", "REMEMBERED", "ELSEWHERE", "ABANDONED", "HOOKED", "greengage", KEY)
    assert all(word in log for word in hidden)
    for html in (read_until(socket, "PRINTED"), link.get().text):
        assert not [word for word in (*hidden, session.id, other.id, "/api/", '"type"', "<b>") if word in html]
    page = link.get()
    assert "I logged in with [hidden]" in page.text and "steep" in page.text and "Blocked by a hook." in page.text
    assert (page.headers["referrer-policy"], page.headers["cache-control"]) == ("no-referrer", "no-store")
    assert "noindex" in page.headers["x-robots-tag"]

    offered = {tool["name"] for tool in data_of("prefix_set", session.events())[-1]["tools"]}
    assert offered <= GUEST_TOOLS | HIDDEN_TOOLS, "Decide whether guests see a new tool's calls."

    for format in ("html", "markdown"):
        export = app.http.get(f"{session.path}/export?format={format}").text
        assert "steep" in export and "REMEMBERED" not in export and "ELSEWHERE" not in export
    for format, places in {"html": ["a message"], "jsonl": ["the system prompt", "a message"]}.items():
        report = app.get(f"{session.path}/keys", format=format)
        assert [it["place"] for it in report["findings"]] == places and KEY not in str(report)
    assert [it["kind"] for it in Link(session).made["keys"]["findings"]] == ["GitHub token"]

    secret = link.path.rpartition("/")[2]
    assert not [file for file in app.home.glob("moorage.db*") if secret.encode() in file.read_bytes()]
    assert app.client(Authorization=f"Bearer {secret}").get(session.path).status_code == 401

    app.crash()
    app.start()
    assert link.get().status_code == 200
    app.stop()
    (app.home / "restored").touch()
    app.start()
    assert link.get().status_code == 404


def test_a_guest_sees_neither_thinking_nor_typed_text_and_loses_what_is_purged(shared_app, shared_provider):
    session = shared_app.session(mode="read_only")  # So the calls start nothing.
    link = Link(session)
    socket = link.socket()
    socket.recv(30)
    typing = (
        Call("browser", action="type", ref="e1", text="TYPED"),
        Call("browser", action="fill_form", fields=[{"ref": "e1", "value": "TYPED"}]),
        Call("desktop", action="type", text="TYPED"),
        Call("terminal", action="send", name="main", text="TYPED"),
    )
    hold = threading.Event()
    shared_provider.script([Think("PONDERED at length"), Say("Streaming now "), Hold(hold), *typing], Say("Finished."))
    session.send("prompt", text="Meet me at the damson tree")
    live = read_until(socket, "Streaming")
    hold.set()
    live += read_until(socket, "Finished.")
    session.until("titled")
    assert all(word in json.dumps(session.events()) for word in ("PONDERED", "TYPED"))
    for html in (live, link.get().text):
        assert "fill form" in html and "damson tree" in html and not re.search("PONDERED|TYPED", html)

    assert shared_app.http.post("/api/purge", json={"text": "damson tree"}).is_success
    redrawn = read_until(socket, "data-replaces-all").rpartition("<header>")[2]
    assert "Meet me" in redrawn and "damson" not in redrawn + link.get().text


def test_pictures_are_only_those_that_the_conversation_holds(shared_app, shared_provider, tmp_path):
    for name in ("seen.png", "other.png"):
        (tmp_path / name).write_bytes(png())
    session = shared_app.session(workspace=str(tmp_path))
    link = Link(session)
    shared_provider.script(Call("read", path="seen.png"), Say("![mine](other.png)"))
    session.ask("Look")
    [address] = re.findall(r'<img src="([^"]+)', link.get().text)
    assert shared_app.client().get(address).headers["content-type"] == "image/png"
    assert (
        link.get("/pictures/1/0").status_code
        == Link(shared_app.session()).get(address[len(link.path) :]).status_code
        == 404
    )

    [artifact] = (shared_app.home / "sessions" / session.id).glob("artifacts/*")
    artifact.write_bytes(artifact.read_bytes())
    assert shared_app.client().get(address).status_code == 200
    artifact.write_bytes(png(format="BMP"))
    assert shared_app.client().get(address).status_code == 404
    artifact.unlink()
    artifact.symlink_to(tmp_path / "other.png")
    assert shared_app.client().get(address).status_code == 404


def test_a_key_in_a_long_output_is_found_in_the_exported_file(shared_app, shared_provider, tmp_path):
    (tmp_path / "log").write_text("line\n" * 30_000 + f"{KEY}\n" + "line\n" * 30_000)
    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script(bash("cat log"), Say("Long."))
    session.ask("Print it")
    [finding] = shared_app.get(f"{session.path}/keys")["findings"]
    assert finding["place"].startswith("the file ") and finding["hint"] == f"{KEY[:10]}…"
    assert not shared_app.get(f"{session.path}/keys", format="markdown")["findings"]

    wide = shared_app.http.post(f"{session.path}/artifacts?name=a.env", content="PASSWORD=greengage".encode("utf-16"))
    session.ask("And this", attachments=[wide.json()["name"]])
    assert len(shared_app.get(f"{session.path}/keys")["findings"]) == 2


def test_revoking_expiring_and_deleting_each_close_the_view(shared_app):
    session = shared_app.session()
    revoked, deleted, expiring = Link(session), Link(session), Link(session, expires_in=1)
    late, sockets = expiring.socket(), [revoked.socket() for _ in range(MAX_GUESTS_PER_LINK)]
    for socket in sockets:
        socket.recv(30)
    assert close_code(revoked.socket()) == 1013
    sockets[0].send(json.dumps({"id": "1", "type": "prompt", "text": "Obey"}))
    assert close_code(sockets[0]) == 1008 and len(session.events()) == 1

    assert shared_app.http.delete(f"{shared_app.session().path}/shares/{revoked.made['id']}").status_code == 404
    assert shared_app.http.delete(revoked.own_path).status_code == 204
    assert close_code(sockets[1]) == 4401 and close_code(late) in (4401, 4404)
    assert [it["id"] for it in shared_app.get(f"{session.path}/shares")["shares"]] == [deleted.made["id"]]
    socket = deleted.socket()
    socket.recv(30)
    shared_app.http.delete(session.path)
    assert close_code(socket) == 4401 and close_code(revoked.socket()) == 4404
    assert {link.get().status_code for link in (revoked, deleted, expiring)} == {404}


def test_a_page_is_told_whether_its_session_is_shared(shared_app, shared_session):
    def is_shared(tab):
        return tab.until("sharing_changed")["data"]["is_shared"]

    tab = shared_session.tab(html=True)
    assert not is_shared(tab)
    lasting = Link(shared_session)
    assert is_shared(tab) and is_shared(shared_session.tab(html=True))
    Link(shared_session, expires_in=1)
    shared_app.http.delete(lasting.own_path)
    assert not is_shared(tab) and not shared_app.get(f"{shared_session.path}/shares")["shares"]


def test_a_long_session_comes_in_pages_behind_a_sub_path(unstarted):
    unstarted.env["MOORAGE_PUBLIC_URL"] = "https://agents.example/moor"
    app, pi = unstarted.start(), PiSession(unstarted.workspace)
    for number in range(PAGE_MESSAGES):
        pi.user(f"question {number}.")
        pi.answer(text("answer"))
    link = Link(Session(app, app.http.post("/api/sessions/import", content=bytes(pi)).json()["id"]))
    assert link.made["url"].startswith("https://agents.example/moor/shared/") and not link.made["is_local"]
    html = app.client().get(f"/moor{link.path}").text
    assert all(address.startswith("/moor/") for address in re.findall(r'(?:href|src|data-address)="([^"]+)', html))
    earlier = app.client().get(re.search(r'data-earlier="(/moor/[^"]+)', html)[1]).text
    assert re.findall(r">question (\d+)\.</div", earlier + html) == [str(it) for it in range(PAGE_MESSAGES)]
