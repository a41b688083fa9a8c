"""Sharing a session from the page, and what its guest sees."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, choose, visit
from tests.support.pi import png
from tests.support.provider import Call, Hold, Say

KEY = "ghp_" + "q7Zk2mXw9TfB4nLc8RvY3hJd6PsG1aUe5oKi"
LATER_KEY = "sk-ant-" + "5oKiq7Zk2mXw9TfB4nLc8RvY3hJd6PsG1aUe"


def test_from_making_a_link_to_revoking_it_behind_a_sub_path(unstarted, provider, new_page, tmp_path):
    unstarted.env["MOORAGE_PUBLIC_URL"] = f"{unstarted.url}/moor"
    app = unstarted.start()
    page = new_page(app, base_url=f"{app.url}/moor/")
    (tmp_path / "kettle.png").write_bytes(png())
    session, dialog = app.session(workspace=str(tmp_path)), page.locator("#share")
    provider.script(
        Call("write", path="tea.py", content="steep = 4\n"),
        Call("read", path="kettle.png"),
        Say("See ![it](kettle.png)"),
    )
    session.ask(f"Make tea with {KEY}")
    choose(visit(page, f"/moor/s/{session.id}"), "Share")
    expect(dialog).to_contain_text("GitHub token")
    expect(dialog).to_contain_text("only on this machine")
    assert not serious_faults(page)
    button(dialog, "Create link").click()
    expect(button(dialog, "Revoke")).to_be_visible()
    url = dialog.get_by_label("Link", exact=True).input_value()
    button(dialog, "Close").click()
    expect(button(page, "Shared")).to_be_visible()

    guest = new_page(app, signed_in=False)
    guest.set_viewport_size({"width": 390, "height": 800})
    guest.goto(url)
    expect(guest.locator(".bubble")).to_have_text("Make tea with [hidden]")
    expect(guest.locator("img")).not_to_have_js_property("naturalWidth", 0)
    guest.locator('[data-tool="Create"] summary').click(position={"x": 5, "y": 5})
    provider.script(
        [Say(f"Streaming {LATER_KEY[:20]}"), Hold(hold := threading.Event()), Say(f"{LATER_KEY[20:]} and more")]
    )
    seq = session.events()[-1]["seq"]
    session.send("prompt", text="Go on")
    expect(guest.locator("#draft")).to_have_text("Streaming")
    hold.set()
    expect(guest.locator("section article").last).to_contain_text("Streaming [hidden] and more")
    expect(guest.locator("ins")).to_be_visible()
    assert not serious_faults(guest) and guest.evaluate("document.documentElement.scrollWidth <= innerWidth")
    events = session.until("turn_ended", after=seq)
    session.send("rewind", seq=next(it["seq"] for it in events if it["type"] == "user_message"))
    expect(guest.locator("main")).not_to_contain_text("Go on")

    choose(page, "Export")
    expect(page.locator("#export li").last).to_contain_text("only in the Moorage file")
    page.get_by_role("button", name="Purge GitHub token").click()
    expect(page.locator("#purge textarea")).to_have_value(KEY)

    button(visit(page, "/moor/settings").locator("#shares"), "Revoke").click()
    expect(guest.locator("main")).to_have_text("This link has expired or has been revoked.")
    expect(page.locator("#shares")).to_contain_text("Nothing is shared")


@pytest.mark.slow
def test_a_tab_follows_links_that_are_made_and_revoked_elsewhere(page, shared_app, shared_session):
    chip, links = button(visit(page, f"/s/{shared_session.id}"), "Shared"), f"{shared_session.path}/shares"
    expect(chip).to_be_hidden()
    link = shared_app.http.post(links).json()
    chip.click()
    button(dialog := page.locator("#share"), "Create link").click()
    expect(button(dialog, "Revoke")).to_have_count(2)
    shared_app.http.delete(f"{links}/{link['id']}")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(button(dialog, "Revoke")).to_have_count(1)
    expect(button(dialog, "Copy")).to_be_visible()

    shared_app.http.delete(f"{links}/{shared_app.get(links)['shares'][0]['id']}")
    for gone in (button(dialog, "Revoke"), button(dialog, "Copy"), page.locator("#shared")):
        expect(gone).to_be_hidden()
