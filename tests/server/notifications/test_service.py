"""Web push and stored addresses, in the test's own process, to services on loopback."""

import json
import threading
from contextlib import AsyncExitStack

import pytest

from broker.alerts import Alert
from broker.errors import ConflictError, RequestError
from broker.protocol import events as e
from server.auth.authenticator import Authenticator, ClientInfo
from server.notifications import notifier, outbox, sender
from server.notifications.news import News
from server.notifications.notification import Notification, tag_of
from server.notifications.service import Notifications
from server.notifications.web_push import PushSubscription
from server.settings import Settings
from server.startup.shared_sign_in import SharedAuthenticator
from tests.support.children import Scripts
from tests.support.cluster import KEY
from tests.support.harness import Harness, Session, of
from tests.support.inbox import SECRET, Inbox
from tests.support.provider import Call, Hold, Say
from tests.support.push_service import PushService
from tests.support.waiting import eventually
from web.site import Site


class Server:
    """The parts of a server that notify."""

    def __init__(self, harness, service):
        self.harness, self.service, self.running = harness, service, AsyncExitStack()

    async def start(self):
        await self.harness.start()
        self.broker = self.harness.broker
        if self.broker.cluster:
            settings = Settings(home=self.harness.home, machine=self.broker.cluster.name, secrets_key=KEY)
            self.authenticator = await SharedAuthenticator.join(self.broker.records, "token", settings, lambda: None)
        else:
            self.authenticator = await Authenticator.open(self.broker.records, "token")
        site, hosts = Site("Moorage", ""), [self.service.url]
        self.notifications = Notifications(self.broker, self.authenticator, site, "https://box.example", (), hosts)
        self.recipients = self.notifications.recipients
        await self.running.enter_async_context(self.notifications.running())

    async def stop(self):
        await self.running.aclose()
        await self.harness.close()

    async def browser(self):
        secret = await self.authenticator.sign_in(self.authenticator.new_ticket()[0], ClientInfo("", ""))
        browser = self.service.subscribe(await self.notifications.web_push.public_key())
        browser.device = self.authenticator.device(secret)
        browser.id = (
            await self.recipients.add_browser(PushSubscription(**browser.json), "Phone", browser.device.id)
        ).id
        return browser

    async def session(self, title, *replies, **fields):
        """A session that has got its first prompt, and has finished or asks."""
        session = await self.harness.session(**fields)
        await self.broker.update(session.id, title=title)
        self.harness.provider.script(*replies)
        await session.send("prompt", text="Go")
        await session.until((e.TurnEnded, e.Question, e.ChildStarted))
        return session

    async def deliveries(self):
        return list((await self.broker.records.records(outbox.RECORD_KIND)).values())

    async def settled(self):
        async def nothing_is_due():
            return not any(delivery["due"] for delivery in await self.deliveries())

        await eventually(nothing_is_due)


@pytest.fixture
async def server(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(notifier, "GRACE_SECONDS", 0.05)
    with PushService() as service:
        server = Server(Harness(tmp_path, provider), service)
        await server.start()
        yield server
        await server.stop()


async def told(browser, count):
    await eventually(lambda: len(browser.messages) >= count)
    return browser.told


async def test_a_push_carries_the_start_of_the_answer_and_is_cleared_once_seen(server):
    phone, discreet = await server.browser(), await server.browser()
    await server.recipients.change(discreet.id, excerpts=False)
    session = await server.session("Tides", Say("High\nat six. " + "🌊" * 500))
    [(title, body)] = await told(phone, 1)
    assert (title, body[:23], len(body)) == ("Tides", "Finished. High at six. ", 210)
    assert phone.messages[0]["path"] == f"/s/{session.id}" and await told(discreet, 1) == [("Tides", "Finished.")]
    await session.send("mark_seen")
    await told(phone, 2)
    shown, cleared = phone.messages
    assert (shown["open"], cleared["open"], cleared["clears"], cleared["tag"]) == (
        [shown["tag"]],
        [],
        True,
        shown["tag"],
    )


async def test_apple_gets_no_push_that_clears_but_learns_from_the_next(server, monkeypatch):
    monkeypatch.setattr("server.notifications.web_push.APPLE", server.service.url)
    phone = await server.browser()
    first = await server.session("First")
    await told(phone, 1)
    await server.broker.delete(first.id)
    await eventually(lambda: not server.notifications.sender.open_tags(phone.id))
    second = await server.session("Second")
    assert [title for title, _ in await told(phone, 2)] == ["First", "Second"]
    assert phone.messages[1]["open"] == [tag_of(second.id)]


async def test_plans_secrets_trust_and_alerts_say_what_is_wanted(server):
    phone = await server.browser()
    await server.session("Plan", Call("plan", text="Paint it"), mode="plan")
    await server.session("Key", Call("ask", question="For the shop", secret="KEY"))
    (server.harness.workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"x": {"command": "true"}}}))
    await server.session("Trust")
    for _ in range(2):
        await server.broker.alerts.add("report", Alert(title="Report", text="Paused.", path="/settings"))
    assert await told(phone, 4) == [
        ("Plan", "A plan is ready. Paint it"),
        ("Key", "Secret needed: KEY"),
        ("Trust", f"Trust what {server.harness.workspace} would run or pull in?"),
        ("Report", "Paused."),
    ]
    await server.broker.alerts.remove("report")
    await told(phone, 5)
    assert phone.messages[4]["clears"] and phone.messages[4]["tag"] == phone.messages[3]["tag"]


async def test_a_parent_has_not_finished_while_its_child_works_and_the_childs_question_opens_the_inbox(
    server, provider
):
    phone, release = await server.browser(), threading.Event()
    scripts = Scripts(provider)
    scripts.add(
        "Go", Call("task", prompt="survey", description="Survey", background=True), Say("Meanwhile"), Say("All done")
    )
    scripts.add("survey", [Hold(release), Call("write", path="chart", content="x")], Say("Charted"))
    parent = await server.session("Lead", mode="ask")
    [start] = of(e.ChildStarted, await parent.until(e.TurnEnded))
    child = Session(server.harness, start.child)
    assert await News(server.broker.queries, server.broker.alerts).about(parent.id) is None
    release.set()
    assert await told(phone, 1) == [("Survey · Lead", "Approval needed: Create chart")]
    assert phone.messages[0]["path"] == "/inbox"
    await child.send("answer", question=(await child.state()).turn.questions[0].question, value="allow")
    assert sorted((await told(phone, 3))[1:]) == [("Lead", "Finished. All done"), ("Moorage", "Dealt with.")]


async def test_a_failed_push_is_tried_again_after_a_restart_unless_it_was_dealt_with(server, monkeypatch):
    monkeypatch.setattr(sender, "RETRY_SECONDS", (600, 600))
    phone = await server.browser()
    phone.statuses = [503, 429, 500]
    seen, archived = await server.session("Seen"), await server.session("Archived")
    await server.session("Kept", Say("It is hunter2hunter2"))
    await eventually(lambda: phone.attempts == 3 and "500" in (server.recipients.get(phone.id).problem or ""))
    await server.running.aclose()
    await seen.send("mark_seen")
    await server.broker.update(archived.id, archived=True)
    await server.broker.secrets.put("PASSWORD", "hunter2hunter2", None)
    for key, delivery in (await server.broker.records.records(outbox.RECORD_KIND)).items():
        assert delivery["due"] > delivery["at"] + 600
        await server.broker.records.put_record(outbox.RECORD_KIND, key, delivery | {"due": 1})
    await server.stop()
    await server.start()
    await server.settled()
    assert phone.told == [("Kept", "Finished. It is [secret:PASSWORD]")]
    assert server.recipients.get(phone.id).problem is None


async def test_retries_end_and_the_queue_keeps_the_newest(server, monkeypatch):
    monkeypatch.setattr(sender, "RETRY_SECONDS", (0.01, 0.01))
    phone = await server.browser()
    phone.statuses = [500] * 9
    await server.broker.alerts.add("hopeless", Alert(title="", text="", path="/"))
    await eventually(lambda: phone.attempts == 3)
    await server.settled()
    monkeypatch.setattr(sender, "RETRY_SECONDS", (600,))
    monkeypatch.setattr(outbox, "MAX_WAITING", 2)
    for key in "abcd":
        await server.broker.alerts.add(key, Alert(title="", text="", path="/"))

    async def the_newest_wait():
        return [it["subject"] for it in await server.deliveries() if it["due"]] == ["alert:c", "alert:d"]

    await eventually(the_newest_wait)


async def test_a_revoked_device_and_an_ended_subscription_get_no_more(server):
    revoked, ended, kept = [await server.browser() for _ in range(3)]
    ended.statuses = [410]
    await server.authenticator.sign_out(revoked.device)
    for count in (1, 2):
        await server.broker.alerts.add(str(count), Alert(title="", text="", path="/"))
        await told(kept, count)
        await server.settled()
    assert (revoked.attempts, ended.attempts) == (0, 1) and server.recipients.get(ended.id).has_ended
    await server.authenticator.rotate(lambda: "another", keep=None)
    assert server.recipients.all() == []


async def test_only_push_services_and_real_keys_are_taken(server):
    """The check makes no request."""
    keys, check = (await server.browser()).json["keys"], server.notifications.web_push.check
    for host in ("web.push.apple.com", "fcm.googleapis.com", "updates.push.services.mozilla.com"):
        await check(PushSubscription(endpoint=f"https://{host}/x", keys=keys))
    own = server.service.url
    with Inbox() as other:
        for endpoint in (
            other.url,
            f"https://fcm.googleapis.com@127.0.0.1:{other.port}",
            own.replace("http", "ftp"),
            "",
        ):
            with pytest.raises(RequestError, match="no known push service"):
                await check(PushSubscription(endpoint=endpoint, keys=keys))
    for wrong in ({"auth": "AAAA"}, {"p256dh": "é"}, {"p256dh": keys["auth"]}):
        with pytest.raises(RequestError, match="push keys"):
            await check(PushSubscription(endpoint=own, keys=keys | wrong))


async def test_the_longest_push_fits(server, monkeypatch):
    phone = await server.browser()
    monkeypatch.setattr(sender.Sender, "open_tags", lambda *_: [tag_of("")] * sender.MAX_OPEN_TAGS)
    longest = Notification("", 0, "🌊" * 100, "🌊" * 200, "/s/" + "x" * 64, excerpt="🌊" * 200)
    await server.notifications.sender.send(server.recipients.get(phone.id), longest)
    assert len(phone.messages) == 1


async def test_addresses_are_sealed_and_each_has_its_own_choice(server):
    await server.browser()
    with Inbox() as inbox:
        await server.recipients.add_address(inbox.address("ok/plain"), None, excerpts=False)
        for _ in range(2):
            await server.recipients.add_address(inbox.address("ok/full"), "Team", excerpts=True)
        session = await server.session("Tides", Say("At six"))
        await eventually(lambda: len(inbox.messages) == 2)
        link = f"https://box.example/s/{session.id}"
        assert {it["message"] for it in inbox.messages} == {f"Finished.\n{link}", f"Finished. At six\n{link}"}
        down = await server.recipients.add_address(inbox.address("down"), None, excerpts=False)
        with pytest.raises(ConflictError, match="it answered 500"):
            await server.notifications.test(down.id)
    assert len(server.recipients.all()) == 4
    assert not await server.harness.store.record_kinds(lambda text: SECRET in text or "/push/" in text)


async def test_in_a_cluster_each_question_and_alert_is_told_once_wherever_the_browser_subscribed(machines, monkeypatch):
    monkeypatch.setattr(notifier, "GRACE_SECONDS", 0.05)
    with PushService() as service:
        servers = desk, attic = [Server(machines.harness(name), service) for name in ("desk", "attic")]
        for each in servers:
            await each.start()
        phone = await desk.browser()
        await eventually(attic.recipients.all)
        await attic.session("Tides", Call("ask", question="Which port?"))
        await desk.broker.alerts.add("paused", Alert(title="Nightly", text="Paused.", path="/"))
        await told(phone, 2)
        await desk.settled()
        for each in servers:
            await each.stop()
        assert sorted(phone.told) == [("Nightly", "Paused."), ("Tides", "Waiting for you: Which port?")]
