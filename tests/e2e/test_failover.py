import pytest
from playwright.sync_api import expect

from tests.support.pages import button, say, visit
from tests.support.provider import Fail, Say
from tests.support.waiting import wait
from web.models import prices

SECOND, THIRD = "anthropic-messages/m", "openai-responses/m"


@pytest.mark.slow
def test_fallbacks_are_picked_take_over_and_leave_a_countdown_when_all_are_used_up(app, provider, new_page):
    page = visit(new_page(app), "settings")
    page.get_by_label("Fallback models").select_option(THIRD)
    page.get_by_label("Fallback model 2").select_option(SECOND)
    expect(page.get_by_label("Fallback model 3")).to_be_visible()
    page.get_by_label("Fallback models").select_option(label="Remove")
    wait(lambda: app.get("/api/settings")["fallback_models"] == [SECOND])

    used_up = Fail(429, "The usage limit has been reached", {"retry-after": "7300"})
    provider.script(Fail(402, "Insufficient Balance"), Say("From the spare."), used_up, used_up)
    say(visit(page, f"s/{app.session().id}"), "one")
    expect(page.get_by_text("takes over until your next message")).to_contain_text("Insufficient Balance")
    expect(page.get_by_text("From the spare.")).to_be_visible()
    say(page, "two")
    expect(page.locator("#activity")).to_contain_text("Trying again in 2 h 1 min")
    page.set_viewport_size({"width": 1100, "height": 800})
    button(page, "Show the changes").click()
    page.locator("#meter").click()  # Steer and Queue must not cover it in the narrow column.
    used = app.get(f"/api/sessions/{page.url.rpartition('/')[2]}/context")["used"]
    expect(page.locator("#context-parts dd")).to_contain_text(f"{prices.tokens(used)} of")
    page.keyboard.press("Escape")
    button(page, "Close the panel").click()
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_timeout(500)
    page.reload()
    button(page, "Stop waiting").click()
    expect(button(page, "Retry")).to_be_visible()
