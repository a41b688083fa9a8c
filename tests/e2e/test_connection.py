"""The page's socket and its outbox, when the network or the server fails."""

import re
import shutil
import socket
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.conversation import assert_same_as_reloaded, connected, say, settled, visit
from tests.support.provider import Call, Hold, Say
from tests.support.server import data_of
from tests.support.waiting import wait

SEND = """async (command) => {
  const { send } = await import(new URL("../commands.js", document.querySelector("[src$='frame/index.js']").src));
  window.outcome = send(command).then(() => "accepted", (refusal) => refusal.code);
}"""


class Network:
    """A relay in front of the server, which can be cut, or can swallow everything while its sockets look open."""

    def __init__(self, port):
        self._port, self._links, self.is_up = port, [], True
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.is_up = False
        for link in self._links:
            self._end(link)

    def go_silent(self):
        """Only the sockets that are open now; new connections work."""
        for link in self._links:
            link.is_silent = link.is_socket

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        for end in (self._listener, *(end for link in self._links for end in link.ends)):
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self.is_up:
                    client.close()
                    continue
                ends = (client, socket.create_connection(("127.0.0.1", self._port)))
                self._links.append(link := SimpleNamespace(ends=ends, is_socket=False, is_silent=False))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=(link, *pair), daemon=True).start()

    def _carry(self, link, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                link.is_socket |= data.startswith(b"GET /api/ws")
                if not link.is_silent:
                    sink.sendall(data)
        if not link.is_silent:
            self._end(link)

    def _end(self, link):
        for end in link.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@pytest.fixture(autouse=True)
def outages_are_meant(problems):
    problems.allow_outage()


@pytest.fixture(scope="module")
def network(shared_app):
    network = Network(shared_app.port)
    yield network
    network.close()


@pytest.fixture
def remote(shared_app, network, new_page):
    network.is_up = True
    return new_page(shared_app, base_url=network.url)


def prompts(session):
    return [message["text"] for message in data_of("user_message", session.events())]


def test_after_a_dropped_network_nothing_is_missing_and_nothing_is_twice(
    remote, network, shared_session, shared_provider
):
    gates = [threading.Event() for _ in range(3)]
    shared_provider.script(
        [Say("One.\n\nTwo"), Hold(gates[0]), Say(" and three."), Hold(gates[1]), Call("find", pattern="*")],
        [Say("Four"), Hold(gates[2]), Say(", five.")],
    )
    say(visit(remote, shared_session), "Count")
    for gate, before, after in ((0, "One. Two", "One. Two and three."), (1, "One. Two and three.", "Four")):
        expect(remote.locator(".draft")).to_have_text(before, use_inner_text=True)
        network.cut()
        connected(remote, "offline")
        gates[gate].set()
        network.is_up = True
        expect(remote.locator(".draft")).to_have_text(after, use_inner_text=True)
    gates[2].set()
    expect(remote.locator("#activity")).to_be_empty()
    assert_same_as_reloaded(remote, shared_session)


@pytest.mark.parametrize("is_noticed_by", ["returning", "silence"])
def test_a_socket_that_only_looks_open_is_replaced(remote, network, shared_session, is_noticed_by):
    remote.clock.install()
    visit(remote, shared_session).get_by_role("textbox", name="Message", exact=True).fill("Half a thought")
    network.go_silent()
    shared_session.ask("From elsewhere")
    if is_noticed_by == "returning":
        remote.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    remote.clock.fast_forward(5000 if is_noticed_by == "returning" else 41_000)
    expect(remote.locator(".bubble")).to_have_text("From elsewhere", timeout=20_000)
    expect(remote.get_by_role("textbox", name="Message", exact=True)).to_have_value("Half a thought")


def test_messages_sent_offline_arrive_once_and_in_order_though_their_tab_is_gone(remote, network, shared_session):
    others = [visit(remote.context.new_page(), shared_session) for _ in range(2)]
    visit(remote, shared_session)
    network.cut()
    for text in ("First", "Second"):
        remote.evaluate(SEND, {"type": "follow_up", "text": text})
    expect(others[0].locator("#pending")).to_contain_text(re.compile("First.*Second", re.DOTALL))
    remote.close()
    network.is_up = True
    for tab in others:
        expect(tab.locator(".bubble")).to_have_text(["First", "Second"])
        expect(tab.locator("#pending")).to_be_empty()
    shared_session.finished(2)
    assert prompts(shared_session) == ["First", "Second"]


def test_a_message_whose_confirmation_is_lost_acts_once_also_across_a_reload(page, shared_session):
    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=200, body="") if "mark_seen" in route.request.post_data else route.abort()

    page.route("**/commands", lose_the_answer)
    say(visit(page, shared_session), "Once")
    expect(page.locator("footer.charge")).to_be_visible()
    page.reload()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#pending")).to_be_empty()
    assert page.evaluate("Object.keys(localStorage).filter((key) => key.includes('outbox'))") == []
    assert prompts(shared_session) == ["Once"]


def test_a_message_waits_while_the_store_is_unavailable(page, shared_session, problems):
    problems.allow("status of 503")
    refusal = {"error": {"code": "store_unavailable", "message": "The disk is full."}}
    page.route("**/commands", lambda route: route.fulfill(status=503, json=refusal), times=1)
    say(visit(page, shared_session), "Patient")
    expect(page.locator(".bubble")).to_have_text("Patient")
    expect(page.locator(".toast")).to_have_count(0)


@pytest.mark.slow
def test_a_stop_that_cannot_be_delivered_never_hits_a_later_turn(remote, network, shared_session, shared_provider):
    go_on = threading.Event()
    shared_provider.script([Hold(go_on), Say("Undisturbed")])
    visit(remote, shared_session)
    network.cut()
    remote.evaluate(SEND, {"type": "abort"})
    assert remote.evaluate("outcome") == "offline"
    expect(remote.locator(".toast")).to_contain_text("cannot be reached")
    shared_session.send("prompt", text="Later")
    network.is_up = True
    remote.evaluate(SEND, {"type": "resume"})
    assert remote.evaluate("outcome") == "accepted"
    go_on.set()
    assert data_of("turn_ended", shared_session.finished())[0]["reason"] == "done"


def test_a_refusal_is_told_and_holds_up_nothing(page, shared_session, problems):
    problems.allow("status of 409")
    visit(page, shared_session).evaluate(SEND, {"type": "retry"})
    assert page.evaluate("outcome") == "nothing_to_retry"
    expect(page.locator(".toast")).to_contain_text("Only a turn that failed")
    say(page, "Next")
    expect(page.locator(".bubble")).to_have_text("Next")


def test_a_deleted_session_leads_home_also_when_the_tab_was_offline(remote, network, shared_app, new_page):
    session = shared_app.session()
    watching = visit(new_page(shared_app), session)
    visit(remote, session)
    network.cut()
    shared_app.http.delete(session.path)
    network.is_up = True
    expect(watching).to_have_url(f"{shared_app.url}/")
    expect(remote).to_have_url(f"{network.url}/")


def test_a_tab_whose_sign_in_is_gone_asks_for_the_token(remote, network, shared_session, problems):
    problems.allow("status of 401")
    visit(remote, shared_session).evaluate("localStorage.clear()")
    network.cut()
    network.is_up = True
    expect(remote.get_by_role("button", name="Sign in")).to_be_visible()


def test_a_tab_catches_up_with_a_killed_server_without_a_reload(app, session, provider, page):
    command = "echo before; until [ -e go ]; do sleep 0.05; done; echo after"
    provider.script([Say("Half an answer"), Hold(threading.Event())], Call("bash", command=command), Say("All done"))
    say(visit(page, session), "Go")
    page.evaluate("window.isSamePage = true")
    expect(page.locator(".draft")).to_have_text("Half an answer")
    wait(lambda: any(b"Half an answer" in file.read_bytes() for file in app.home.glob("*.db*")))
    app.crash()
    connected(page, "offline")
    app.start()
    expect(page.locator(".answer").first).to_contain_text("Half an answer Interrupted")
    expect(page.locator("pre.live")).to_have_text("before")
    app.crash()
    (app.workspace / "go").touch()
    app.start()
    expect(page.get_by_text("All done")).to_be_visible()
    expect(page.locator("samp")).to_have_text("before after")
    expect(page.get_by_text("The server restarted")).to_have_count(2)
    expect(page.get_by_text("Half an answer")).to_have_count(1)
    assert page.evaluate("window.isSamePage")
    assert_same_as_reloaded(page, session)


@pytest.mark.slow
def test_a_page_that_is_ahead_of_a_restored_home_reloads(app, session, page):
    session.ask("Kept")
    app.stop()
    shutil.copytree(app.home, app.root / "backup")
    app.start()
    session.ask("Lost")
    visit(page, session)
    settled(page)
    app.stop()
    for file in app.home.glob("*.db*"):
        file.unlink()
    for file in (app.root / "backup").glob("*.db*"):
        shutil.copy(file, app.home)
    app.start()
    expect(page.locator(".bubble")).to_have_text(["Kept"])


def test_everything_is_reached_under_a_sub_path(unstarted, provider, new_page):
    unstarted.env["MOORAGE_PUBLIC_URL"] = f"{unstarted.url}/agent"
    provider.script(Call("bash", command="seq 5000"), Say("See `calc.py`."))
    session = unstarted.start().session()
    page = new_page(unstarted, base_url=f"{unstarted.url}/agent/")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.on("websocket", lambda socket: asked.append(socket.url))
    say(visit(page, session), "Go")
    expect(page.get_by_role("link", name="calc.py")).to_have_attribute("href", f"/agent{session.path}/files/calc.py")
    page.locator(".call summary").click()
    expect(page.locator("samp")).to_contain_text("4999")
    assert [url for url in asked if f":{unstarted.port}/agent/" not in url] == []
