import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed

from tests.support.cluster import Machines
from tests.support.git import repository
from tests.support.pages import button, row, say, visit
from tests.support.provider import Call
from tests.support.server import Session


@pytest.mark.slow
def test_a_tab_outlasts_its_sessions_machine_and_goes_on_elsewhere(tmp_path, provider, new_page, problems):
    problems.allow_outage()
    problems.allow("status of (409|503)")
    with Machines(tmp_path, provider) as machines:
        desk, attic = machines.servers("desk", "attic")
        repository(attic.workspace)
        session, page = attic.session(), new_page(desk)
        session.ask("Sound the depth")
        visit(page, f"/s/{session.id}")
        other = desk.session()
        expect(row(page, other)).to_be_visible()

        attic.stop()
        expect(page.locator("#away")).to_contain_text("attic is away")
        for text in ("Never mind", "Chart the bay"):
            say(page, text)
            expect(page.locator("#dock")).to_contain_text(text)
        button(page, "Withdraw").first.click()
        expect(page.locator("#dock")).not_to_contain_text("Never mind")
        assert "Sound the depth" in desk.http.get(f"{session.path}/export?format=html").text
        assert desk.http.get(f"{session.path}/files/chart.txt").json()["error"]["code"] == "other_machine"
        with pytest.raises(ConnectionClosed, match="1013"):
            desk.tab(path=f"{session.path}/screens/browser").until("anything")
        visit(page, f"/s/{session.id}")

        provider.script(Call("ask", question="Which pier?"))
        attic.start()
        expect(page.locator("#questions")).to_contain_text("Which pier?")
        expect(page.locator("#away")).to_have_count(0)
        expect(page.locator("#git-status")).to_contain_text("main")
        attic.stop()
        expect(page.locator("#away")).to_contain_text("attic is away")
        assert [it["session"] for it in desk.get("/api/questions")["questions"]] == [session.id]
        second = visit(page.context.new_page(), "/inbox")
        expect(second.locator(".asker")).to_contain_text("attic: workspace")
        second.get_by_label("Your answer").fill("North")
        button(second, "Answer").click()
        expect(second.locator(".asker")).to_contain_text("Your answer waits for attic")
        second.goto(desk.http.post(f"{session.path}/shares", json={}).json()["url"])
        expect(second.locator("header")).to_contain_text("Its machine is away")
        assert "attic cannot be reached" in desk.http.get("/running/list").text
        button(visit(second, f"/s/{session.id}"), "Withdraw").click()
        page.reload()
        page.get_by_text("Go on elsewhere").click()
        page.get_by_label("Folder on that machine").fill(str(desk.workspace))
        expect(page.locator("#move-folders option")).not_to_have_count(0)
        Session(desk, session.id).send("prompt", text="And the reef")
        expect(page.locator("#dock")).to_contain_text("And the reef")
        page.keyboard.press("Enter")
        expect(page.locator("#thread")).to_contain_text("Moved from attic to desk")
        expect(second.locator("#session-machine")).to_have_text("desk")
        second.close()
        button(page, "Send it").click()
        expect(page.locator("#thread")).to_contain_text("And the reef")
        page.goto("about:blank")
