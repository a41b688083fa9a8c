"""The server is killed while the agent has a page open."""

import threading

import pytest

from tests.support.browser import Site, chromium_processes
from tests.support.provider import Call, Hold
from tests.support.server import data_of
from tests.support.waiting import wait


@pytest.mark.slow
def test_no_chromium_is_left_and_the_agent_goes_on_without_the_person(app, provider, session):
    profile = app.home / "chromium"

    def use(action, **arguments):
        provider.script(Call("browser", action=action, **arguments))
        events = session.ask("Go on")
        assert not data_of("question", events)
        return data_of("tool_result", events)[-1]

    with Site() as site:
        site.page("/paid", "Thanks")
        shop = site.page("/shop", "<form method=post action=/paid><button>Pay</button></form>", set_cookie="user=ada")
        use("navigate", url=shop)
        assert chromium_processes(profile)
        wait(lambda: any("ada" in each.read_text() for each in profile.glob("moorage-*.json")))
        app.crash()
        wait(lambda: not chromium_processes(profile))

        app.start()
        paid = use("click", target_text="Pay")
        assert not paid["is_error"] and "loaded anew" in paid["text"] and site.cookies["/paid"] == "user=ada"
        assert app.stop() == 0
        wait(lambda: not chromium_processes(profile))

        app.start()
        assert "could repeat" in use("snapshot")["text"] and site.visits.count("/paid") == 1
        assert not use("navigate", url=shop)["is_error"]


def test_a_turn_that_a_restart_interrupts_navigates_again_without_a_question(app, provider, session):
    with Site() as site:
        first, second = (Call("browser", action="navigate", url=site.page(path, "Text")) for path in ("/a", "/b"))
        provider.script(first, Hold(threading.Event()), second)
        session.send("prompt", text="Go")
        wait(lambda: len(provider.requests) == 2)
        app.crash()
        app.start()
        events = session.finished()
        assert not data_of("question", events) and site.visits.count("/a") == site.visits.count("/b") == 1
