"""Chromium is missing, idles out, crashes, or is left behind."""

import asyncio
import json
import threading

import pytest

from tests.support.agent_browser import Agent
from tests.support.browser import acquire_tab, act, chromium_processes, new_context, open_browser, visit
from tests.support.waiting import eventually
from tools.base.screen import SelectPane
from tools.browser import chromium
from tools.browser.connections import local
from tools.errors import ToolError


def kill_chromium(home):
    [main] = [each for each in chromium_processes(home / "chromium") if "--type=" not in " ".join(each.info["cmdline"])]
    main.kill()


@pytest.fixture
async def agent(tmp_path, site):
    agent = Agent(browser := await open_browser(tmp_path), new_context(tmp_path), site)
    agent.browser = browser
    yield agent
    await browser.close()


async def test_without_chromium_one_line_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setattr(chromium, "INSTALL_PATHS", ())
    browser = await open_browser(tmp_path, chromium=None)
    with pytest.raises(ToolError, match=r"^Chromium is not installed: run `moorage setup`.*$"):
        await acquire_tab(browser, new_context(tmp_path))
    await browser.close()


def test_the_check_runs_the_program_and_names_its_fault(tmp_path):
    program = tmp_path / "chromium"
    with pytest.raises(ToolError, match=r"MOORAGE_CHROMIUM is .* not a program"):
        chromium.check_chromium(str(program))
    program.write_text("#!/bin/sh\necho 'libnss3.so: cannot open shared object file' >&2; exit 127")
    program.chmod(0o700)
    with pytest.raises(ToolError, match=r"does not run: libnss3\.so"):
        chromium.check_chromium(str(program))
    assert chromium.check_chromium().endswith(f" at {chromium.find_chromium()}")


def test_turning_flags_off_keeps_the_rest_of_the_profile(tmp_path):
    path = tmp_path / "Local State"
    path.write_text(json.dumps({"key": "é", "browser": {"enabled_labs_experiments": ["webui-omnibox-popup@1"]}}))
    local.turn_flags_off(tmp_path)
    flags = ["webui-omnibox-popup@1", "webui-omnibox-aim-popup@2"]
    assert json.loads(path.read_text()) == {"key": "é", "browser": {"enabled_labs_experiments": flags}}
    for damaged in ("{", "[]", '{"browser": {"enabled_labs_experiments": 5}}'):
        path.write_text(damaged)
        local.turn_flags_off(tmp_path)
        assert path.read_text() == damaged


@pytest.mark.slow
async def test_tabs_and_sign_ins_outlast_idling_and_a_crash(tmp_path, site):
    browser, context = await open_browser(tmp_path), new_context(tmp_path)
    try:
        await visit(browser, context, site.page("/in", set_cookie="user=ada"))
        first = await visit(browser, context, site.page("/account", "Account"))
        browser.pool.idle_seconds = 0.01
        await acquire_tab(browser, context)
        await eventually(lambda: not chromium_processes(tmp_path / "chromium"))

        browser.pool.idle_seconds = 600
        assert "/account" in await act(browser, context, "tabs") and not browser.pool.running
        second = await acquire_tab(browser, context, "write")
        assert "loaded anew" in browser.tabs_of(context.session).take_notes()[0]

        kill_chromium(tmp_path)
        await eventually(second.page.is_closed)
        third = await acquire_tab(browser, context, "write")
        assert third.id == first.id and await third.page.inner_text("body") == "Account"
        assert site.visits.count("/account") == 3 and site.cookies["/account"] == "user=ada" and not context.questions

        assert "omnibox" not in str(await third.connection.cdp.send("Target.getTargets", {"filter": [{}]}))
        lines = [" ".join(each.info["cmdline"]) for each in chromium_processes(tmp_path / "chromium")]
        assert all("HttpsUpgrades" in line for line in lines if "--type=renderer" in line)  # Playwright turns it off.
    finally:
        await browser.close()
    await eventually(lambda: not chromium_processes(tmp_path / "chromium"))


@pytest.mark.slow
async def test_an_action_that_is_cut_off_has_an_unknown_outcome_and_nothing_is_asked_for_again(agent, site, tmp_path):
    over, browser, session = threading.Event(), agent.browser, agent.context.session
    site.page("/pay", lambda _: over.wait(60) and "Paid")
    form = "<form method=post action=/pay><button>Pay</button></form>"
    script = "<button onclick=\"fetch('/pay', {method: 'POST'})\">Pay</button>"

    async def kill():
        kill_chromium(tmp_path)

    try:
        for html, cut_off in [(form, kill), (script, kill), (form, browser.screen(session).close)]:
            await agent.open(html)
            site.visits.clear()
            clicking = asyncio.create_task(agent.fails("click", target_text="Pay"))
            await eventually(lambda: "/pay" in site.visits)
            await cut_off()
            assert "outcome unknown" in await clicking
            if cut_off is kill:
                assert "could repeat" in await agent.fails("snapshot")
                with pytest.raises(ToolError, match="could repeat"):
                    await browser.screen(session).send(SelectPane(pane=browser.tabs_of(session).strip.active))
            assert [path for path in site.visits if path != "/favicon.ico"] == ["/pay"]
    finally:
        over.set()


@pytest.mark.slow
async def test_a_filled_form_keeps_the_browser_open_and_is_not_sent_empty_after_a_crash(agent, site, tmp_path):
    browser = agent.browser
    await agent.ok("navigate", url=site.page("/member", set_cookie="member=ada; Max-Age=9999"))
    await agent.open("<form method=post action=/order><input name=count><button>Order</button></form>")
    await agent.ok("type", role="textbox", text="12")
    [tab] = browser.tabs_of(agent.context.session).open_tabs()
    browser.pool.idle_seconds = 0.01
    await agent.ok("wait", seconds=0.01)
    first_timer = browser.pool._timers[tab.connection]
    await eventually(lambda: browser.pool._timers.get(tab.connection) is not first_timer)
    assert await tab.page.input_value("input") == "12" and browser.pool.running

    browser.pool.idle_seconds = 600
    saved = tmp_path / "chromium" / local.SESSION_COOKIES
    await eventually(lambda: saved.exists() and "member" in saved.read_text())
    kill_chromium(tmp_path)
    await eventually(lambda: tab.connection.ended)
    assert "what was typed into it is gone" in await agent.fails("click", target_text="Order")
    assert "/order" not in site.visits
    await agent.ok("navigate", url=site.page("/welcome"))
    assert site.cookies["/welcome"] == "member=ada"
