"""Push, from the settings to a notification. Only the browser's link to its push service is stood in for."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.inbox import SECRET, Inbox
from tests.support.pages import button, titled, visit
from tests.support.provider import Say
from tests.support.push_service import PushService, encode
from tests.support.waiting import wait

SUBSCRIBING = """
const unsubscribe = async () => localStorage.removeItem("sub");
const wrap = (json) => json && { endpoint: json.endpoint, toJSON: () => json, unsubscribe };
PushManager.prototype.getSubscription = async () => wrap(JSON.parse(localStorage.getItem("sub")));
PushManager.prototype.subscribe = async function ({ applicationServerKey }) {
  localStorage.setItem("sub", JSON.stringify(await subscribeWith([...applicationServerKey])));
  return this.getSubscription();
};
document.hasFocus = () => false;
window.Notification = class extends Notification { constructor() { throw new Error("The tab notified too."); } };
"""
SHOWN = "inTurn(() => registration.getNotifications()).then(all => all.map(each => `${each.title}: ${each.body}`))"
# Nothing can click a real notification, and only a real click may open a window.
CLICK = """async () => {
  const [notification] = await registration.getNotifications();
  return new Promise((resolve) => {
    clients.openWindow = resolve;
    dispatchEvent(Object.assign(new NotificationEvent("notificationclick", { notification }), { waitUntil() {} }));
  });
}"""


@pytest.fixture(scope="module")
def browser(browser):
    """The headless shell has no notifications."""
    program = os.environ.get("MOORAGE_CHROMIUM") or shutil.which("chromium")
    switches = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    whole = browser.browser_type.launch(executable_path=program, channel=None if program else "chromium", args=switches)
    yield whole
    whole.close()


@pytest.mark.slow
def test_push_is_turned_on_shown_opened_cleared_renewed_and_removed(unstarted, provider, new_page, problems):
    with PushService() as service, Inbox() as inbox:
        unstarted.env |= {"MOORAGE_PUSH_HOSTS": service.url, "MOORAGE_PUBLIC_URL": f"{unstarted.url}/moor"}
        unstarted.prelude = "from server.notifications import notifier; notifier.GRACE_SECONDS = 0.2"
        app = unstarted.start()
        page = new_page(app, base_url=f"{app.url}/moor/", permissions=["notifications"])
        page.context.expose_function("subscribeWith", lambda key: service.subscribe(encode(bytes(key))).json)
        page.context.add_init_script(SUBSCRIBING)
        devtools, registrations = page.context.new_cdp_session(page), []
        devtools.on("ServiceWorker.workerRegistrationUpdated", lambda it: registrations.extend(it["registrations"]))
        devtools.send("ServiceWorker.enable")

        button(visit(page, "/moor/settings").locator("#push-offer"), "Turn on").click()
        device = page.locator(".is-this-device")
        expect(device.get_by_role("switch")).to_be_checked()
        [subscriber], [worker] = service.subscribers.values(), page.context.service_workers

        def deliver(number):
            wait(lambda: len(subscriber.messages) > number)
            target = {"origin": app.url, "registrationId": registrations[-1]["registrationId"]}
            devtools.send(
                "ServiceWorker.deliverPushMessage", target | {"data": json.dumps(subscriber.messages[number])}
            )

        def shows(*texts):
            wait(lambda: worker.evaluate(SHOWN) == list(texts))

        button(device, "Test").click()
        deliver(0)
        shows("Moorage: Notifications work.")

        first, second = titled(app, "First"), titled(app, "Second")
        provider.script(Say("One"), Say("Two"))
        first.ask("Go")
        deliver(1)
        shows("First: Finished. One")
        expect(page).to_have_title("(1) Settings · Moorage")
        opened = visit(page.context.new_page(), worker.evaluate(CLICK))
        expect(opened).to_have_title("First · Moorage")
        assert opened.url == f"{app.url}/moor/s/{first.id}"
        assert opened.evaluate("navigator.serviceWorker.controller") is None
        opened.close()

        second.ask("Go")
        deliver(2)
        shows("Second: Finished. Two")
        worker.evaluate("clients.matchAll = async () => []; self.setTimeout = (work) => { self.later = work }; 0")
        second.send("mark_seen")
        deliver(3)
        shows("Moorage: Dealt with.")
        worker.evaluate("later()")
        shows()

        problems.allow("status of 40[049]")
        subscriber.statuses = [410]
        button(device, "Test").click()
        expect(device).to_contain_text("its subscription has ended")
        page.reload()
        expect(device).to_be_visible()
        expect(device).not_to_contain_text("its subscription has ended")
        assert len(service.subscribers) == 2

        button(page, "Add an address").click()
        page.get_by_label("Address", exact=True).fill("nosuchservice://x")
        page.keyboard.press("Enter")
        expect(page.locator("#settings-dialog")).to_contain_text("is not one that Apprise can use")
        page.get_by_label("Address", exact=True).fill(inbox.address())
        page.keyboard.press("Enter")
        address = page.get_by_role("group", name="JSON")
        address.get_by_role("switch").check()
        button(address, "Test").click()
        wait(lambda: inbox.messages)
        wait(lambda: app.get("/api/notifications/recipients")["recipients"][1]["excerpts"])
        assert SECRET not in page.content()

        button(device, "Remove").click()
        expect(page.locator("#push-offer")).to_be_visible()
        wait(lambda: page.evaluate("navigator.serviceWorker.getRegistrations().then(all => !all.length)"))
