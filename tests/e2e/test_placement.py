import pytest
from playwright.sync_api import expect

from tests.support.children import Scripts
from tests.support.cluster import Machines
from tests.support.pages import button, visit
from tests.support.provider import Call, Say
from tests.support.waiting import wait


@pytest.mark.slow
def test_a_child_and_a_schedule_are_placed_on_another_machine(new_page, tmp_path, provider):
    scripts = Scripts(provider)
    scripts.add("lead", Call("task", prompt="sound the bay", description="Sounding", machine="attic"))
    scripts.add("sound", Call("write", path="depth.txt", content="nine"), Say("Nine fathoms"))
    with Machines(tmp_path, provider) as machines:
        desk, attic = machines.servers("desk", "attic")
        wait(lambda: desk.http.get("/api/machines?machine=attic").is_success)
        session = desk.session(mode="ask")
        session.send("prompt", text="lead")
        page = visit(new_page(desk), f"/s/{session.id}")
        expect(page.get_by_text("The sub-agent would work on attic")).to_be_visible()
        button(page, "Allow").click()
        card = page.locator(".card.child")
        expect(card).to_contain_text("Waiting for you")
        attic.stop()
        expect(card).to_contain_text("Waiting for its machine")
        attic.start()
        expect(card).to_contain_text("Waiting for you")
        attic.crash()
        attic.start()
        wait(lambda: desk.http.get("/api/machines?machine=attic").is_success)
        button(page.locator("[data-asker]"), "Allow").click()
        expect(page.get_by_text("lead is done")).to_be_visible()
        card.get_by_role("link", name="Changes").click()
        expect(page.locator("#changes-view")).to_contain_text("depth.txt")

        visit(page, "/schedules")
        button(page, "New schedule").click()
        page.get_by_label("Prompt", exact=True).fill("Note the tide")
        page.get_by_label("Machine").select_option("attic")
        expect(page.get_by_label("Workspace", exact=True)).to_have_value(str(attic.workspace))
        button(page, "Save").click()
        button(page, "Run now").click()
        expect(page.locator("#schedule-list .run")).to_contain_text("Note is done")
        visit(page, "/webhooks")
        button(page, "New webhook").click()
        page.get_by_label("Prompt", exact=True).fill("Triage")
        page.get_by_label("Machine").select_option("attic")
        button(page, "Create").click()
        expect(page.locator("#new-secret")).to_be_visible()
        attic.stop()
        wait(lambda: desk.get("/api/schedules")["schedules"][0]["is_away"])
        page.set_viewport_size({"width": 390, "height": 600})
        for path in ("/webhooks", "/schedules"):
            expect(visit(page, path).locator("main")).to_contain_text("attic is away")
        page.goto("about:blank")
