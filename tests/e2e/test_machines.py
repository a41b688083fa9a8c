from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.cluster import Machines
from tests.support.git import repository
from tests.support.pages import button, say, visit
from tests.support.provider import Call, Say
from tests.support.waiting import wait


def test_a_session_is_started_and_used_on_another_machine(new_page, tmp_path, provider):
    with Machines(tmp_path, provider) as machines:
        desk, attic = machines.servers("desk", "attic")
        wait(lambda: desk.http.get("/api/machines?machine=attic").is_success)
        repository(attic.workspace, **{"tides.txt": "low\n"})
        page = visit(new_page(desk))
        machine, workspace = page.get_by_label("Machine"), page.locator("#workspace")
        expect(machine).to_have_value("desk")
        machine.select_option("attic")
        expect(workspace).to_have_value(str(attic.workspace))
        expect(page.get_by_label("Where to work")).to_be_visible()
        page.locator("#message").press_sequentially("@tid")
        expect(page.locator("#suggestions")).to_contain_text("tides.txt")
        page.reload()
        expect(machine).to_have_value("attic")
        expect(workspace).to_have_value(str(attic.workspace))
        assert not serious_faults(page)

        provider.script(Call("bash", command="echo high > tides.txt"), Say("It is high."))
        say(page, "Note the tide")
        page.wait_for_url("/s/*")
        expect(page.get_by_text("It is high.")).to_be_visible()
        expect(page.locator("#session-machine")).to_have_text("attic")
        expect(page.locator("#session-list .about")).to_contain_text("attic: workspace")
        button(page, "Show the changes").click()
        expect(page.locator("#panel")).to_contain_text("tides.txt")

        visit(page, "/settings#machines")
        expect(page.locator("#machine-attic")).to_contain_text("Online")
        attic.stop()
        expect(page.locator("#machine-attic")).to_contain_text("Away")
        expect(page.locator("#session-list .about")).to_contain_text("attic is away: workspace")
        page.goto("about:blank")
