"""The server is killed while the agent has a page open."""

from tests.support.browser import Site, chromium_processes
from tests.support.provider import Call
from tests.support.server import data_of
from tests.support.waiting import wait
from tools.browser.drift import PUT_BACK


def test_no_chromium_is_left_and_the_person_is_asked_before_the_agent_goes_on(app, provider, session):
    profile = app.home / "chromium"
    with Site() as site:
        shop = site.page("/shop", "<a href=/paid>Pay</a>", set_cookie="user=ada")
        provider.script(Call("browser", action="navigate", url=shop))
        before = session.ask("Open the shop")[-1]["seq"]
        assert chromium_processes(profile)
        wait(lambda: any("ada" in each.read_text() for each in profile.glob("moorage-*.json")))
        app.crash()
        wait(lambda: not chromium_processes(profile))

        app.start()
        provider.script(Call("browser", action="click", target_text="Pay"))
        session.send("prompt", text="Pay")
        [asked] = data_of("question", session.until("question"))
        assert f"Its tab on {site.url} was closed." in asked["text"] and "/paid" not in site.visits
        session.send("answer", question=asked["question"], value=PUT_BACK)
        [result] = data_of("tool_result", session.until("turn_ended", after=before))
        assert not result["is_error"] and site.cookies["/paid"] == "user=ada"
        assert app.stop() == 0
        wait(lambda: not chromium_processes(profile))
