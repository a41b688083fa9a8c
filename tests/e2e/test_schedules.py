import pytest
from playwright.sync_api import expect

from tests.support.provider import Call, Say
from tests.support.waiting import wait


def test_a_schedule_is_made_run_edited_and_deleted(app, page, provider, problems):
    problems.allow("status of 409")
    provider.otherwise = lambda _: Say("Two commits since <b>yesterday</b>.")
    page.goto("/schedules")
    page.get_by_role("button", name="New schedule").click()
    page.get_by_label("Prompt").fill("Sum up what changed")
    page.reload()
    page.get_by_role("button", name="New schedule").click()
    expect(page.get_by_label("Prompt")).to_have_value("Sum up what changed")
    page.get_by_label("Name", exact=True).first.fill("Morning report")
    page.get_by_label("Repeat").select_option("1-5")
    page.get_by_label("Time zone").fill("Europe/Paris")
    expect(page.locator("#schedule-preview")).to_contain_text("At 08:00 on Monday through Friday (Europe/Paris)")
    page.get_by_role("button", name="Save", exact=True).click()

    card = page.get_by_role("region", name="Morning report")
    expect(card).to_be_visible()
    [schedule] = app.get("/api/schedules")["schedules"]
    path = f"/api/schedules/{schedule['id']}"
    card.get_by_role("button", name="Run now").dblclick()
    expect(card).to_contain_text("Two commits since <b>yesterday</b>.")
    wait(lambda: app.http.post(f"{path}/runs").is_success)
    rows, earlier = page.locator("#session-list .row:visible"), page.get_by_role("button", name="1 earlier run")
    expect(earlier).to_be_visible()
    expect(rows).to_have_count(1)
    earlier.click()
    expect(rows).to_have_count(2)
    card.get_by_text("Prompt and earlier runs").click()
    expect(card.locator(".run")).to_have_count(2)
    card.get_by_role("button", name="Pause").click()
    expect(card).to_contain_text("Paused")

    card.get_by_role("button", name="Edit").click()
    page.get_by_label("Time", exact=True).fill("09:30")
    app.http.patch(path, json={"prompt": "From another tab"})
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_role("button", name="Save anyway").click()
    expect(card).to_contain_text("At 09:30")
    card.get_by_role("button", name="Edit").click()
    page.locator("#schedule-dialog").get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()

    provider.script(Call("schedule", action="add", prompt="Check the build", cron="0 * * * *", command="make -q"))
    app.session().send("prompt", text="Watch the build")
    page.goto("/inbox")
    expect(page.locator(".approval")).to_contain_text("Runs first, without asking: make -q")
    page.get_by_role("button", name="Allow").click()
    wait(lambda: app.get("/api/schedules")["schedules"])


@pytest.mark.slow
def test_a_refresh_that_is_under_way_does_not_put_off_the_one_for_an_event(app, page):
    page.clock.install(time=0)
    page.clock.pause_at(60)  # From here on, a timer fires only when the test moves the clock.
    held = []
    page.route("**/schedules/list?*", lambda route: held.append(route), times=1)
    page.goto("/schedules")
    wait(lambda: page.title() and held)
    schedule = app.http.post("/api/schedules", json={"name": "Early", "prompt": "Go", "cron": "0 0 29 2 *"}).json()
    path = f"/api/schedules/{schedule['id']}"
    outdated = held[0].fetch()

    session = app.session()
    expect(page.locator(f"#session-list #row-{session.id}")).to_be_visible()
    assert app.http.patch(path, json={"name": "Late"}).is_success
    held[0].fulfill(response=outdated)
    expect(page.get_by_role("region", name="Early")).to_be_visible()
    page.clock.run_for(1000)  # Long enough for the event's refresh, and too short for the poll.
    expect(page.get_by_role("region", name="Late")).to_be_visible()
