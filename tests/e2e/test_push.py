"""An open tab keeps a push notification back only while it is looked at."""

import pytest
from playwright.sync_api import expect

from tests.support.inbox import Inbox
from tests.support.pages import titled, visit
from tests.support.provider import Call
from tests.support.waiting import wait

# A headless page always believes that it is in front.
LOCKED = "Object.defineProperty(document, 'visibilityState', { value: 'hidden' })"


@pytest.mark.slow
def test_a_tab_in_front_keeps_it_back_and_a_hidden_one_does_not(unstarted, provider, new_page):
    with Inbox() as inbox:
        unstarted.env["MOORAGE_NOTIFY_URLS"] = inbox.address()
        app = unstarted.start()
        session = titled(app, "Watched")
        page = visit(new_page(app), f"/s/{session.id}")
        provider.script(Call("ask", question="Which?", choices=["This"]))
        session.send("prompt", text="Go")
        session.until("seen")
        page.get_by_role("button", name="This", exact=True).click()
        session.until("seen", 2)
        titled(app, "Unwatched").ask("Go")
        assert inbox.titles_until("Unwatched") == ["Unwatched"]
        page.evaluate(LOCKED)
        provider.script(Call("ask", question="And now?"))
        session.send("prompt", text="Again")
        assert inbox.titles_until("Watched") == ["Unwatched", "Watched"]
        page.goto(inbox.messages[-1]["message"].splitlines()[-1])
        expect(page.get_by_text("And now?").last).to_be_visible()
        wait(lambda: not app.get(session.path)["unread"])
