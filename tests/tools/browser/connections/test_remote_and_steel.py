"""A person's own Chrome, and Steel. One running Chromium plays both."""

import os
import signal

import pytest

from broker.protocol import events as e
from tests.support.agent_browser import Agent
from tests.support.browser import MemoryRecords, RunningChromium, acquire_tab, act, new_context, open_browser, visit
from tests.support.harness import Harness, of
from tests.support.provider import Call
from tests.support.steel import StandInSteel
from tests.support.waiting import eventually
from tools.base.screen import Navigate
from tools.browser.connections import base
from tools.browser.connections.steel import RECORD, Steel
from tools.browser.options import BrowserOptions, SteelOptions
from tools.browser.tabs.drift import PUT_BACK
from tools.errors import ToolError


@pytest.fixture(scope="module")
def chrome(tmp_path_factory):
    with RunningChromium(tmp_path_factory.mktemp("chrome")) as chrome:
        yield chrome


@pytest.fixture
async def start(tmp_path):
    """Starts a Browser as a server would: each with the same database."""
    started, records = [], MemoryRecords()

    async def start(**options):
        started.append(await open_browser(tmp_path, records, **options))
        return started[-1]

    start.records = records
    yield start
    for browser in started:
        await browser.close()


def options_for(steel, **options):
    return SteelOptions(**{"api_key": steel.key, "base_url": f"{steel.url}/v1/"} | options)


@pytest.mark.slow
async def test_a_persons_tabs_are_read_adopted_found_again_and_left_open(
    start, chrome, site, own_site, tmp_path, monkeypatch
):
    options = {"cdp_url": chrome.url, "own_addresses": (own_site.url,)}
    news, mail = site.page("/news", "<title>News</title>"), site.page("/mail", "<title>Mail</title>")
    for address in (moorage := own_site.page("/", "Moorage"), mail, news):
        chrome.open(address)
    browser, context = await start(**options), new_context(tmp_path)
    listed = await act(browser, context, "tabs")
    ids = {line.split()[-1]: line.split()[0] for line in listed.splitlines() if site.url in line}
    assert f'{ids[news]} (in front) "News"' in listed and f'{ids[mail]} "Mail"' in listed and moorage not in listed
    for _ in range(2):
        async with browser.tabs_of(context.session).use(context, "read", ids[mail]) as behind:
            assert (await behind.page.screenshot()).startswith(b"\x89PNG")
    await browser.pool.end("cdp")  # As when it idles out while the person is being asked about the tabs.
    assert f'{ids[mail]} "Mail"' in await act(browser, context, "tabs")
    read = await acquire_tab(browser, context, "read", ids[news])
    with pytest.raises(ToolError, match="`adopt` it first"):
        await acquire_tab(browser, context, "write", ids[news])

    [person_tab_ids] = [page for page in read.page.context.pages if page.url == moorage]
    await person_tab_ids.reload()
    assert await person_tab_ids.evaluate("fetch('/').then((answer) => answer.text())") == "Moorage"
    await act(browser, context, "adopt", tabs=[ids[news], ids[mail]])
    reach = f"fetch('{moorage}agent', {{mode: 'no-cors'}}).catch(() => 'refused')"
    assert await read.page.evaluate(reach) == "refused"
    await read.page.evaluate("window.typed = 'kept'")
    await browser.close()

    chrome.close(mail)
    browser = await start(**options)
    context.interruptions += 1
    context.answers.put_nowait(PUT_BACK)
    again = await acquire_tab(browser, context, "write")
    assert again.id == ids[news] and await again.page.evaluate("typed") == "kept"
    assert await again.page.evaluate(reach) == "refused"
    assert context.questions[0][0].count("was closed") == 1
    width = await again.page.evaluate("innerWidth")
    await act(browser, context, "viewport", width=390, height=700)
    assert "390×700" in await act(browser, context, "screenshot") and await again.page.evaluate("innerWidth") == 390
    await act(browser, context, "release")
    await again.page.wait_for_function(f"innerWidth === {width}")
    await browser.close()
    assert {news, mail, moorage} <= set(chrome.pages()) and "/agent" not in own_site.visits

    browser = await start(**options)
    with pytest.raises(ToolError, match="no tab"):  # An id from before a restart never means another tab.
        await act(browser, context, "adopt", tab=ids[news])

    monkeypatch.setattr(base, "HUNG_SECONDS", 0.1)
    monkeypatch.setattr(base, "REPLY_SECONDS", 0.1)
    chrome.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(ToolError, match="has stopped or hangs"):
            await act(browser, context, "open_tab")
    finally:
        chrome.process.send_signal(signal.SIGCONT)
    for address in (news, mail, moorage):
        chrome.close(address)


@pytest.mark.slow
async def test_the_tab_skills_admit_the_steps_that_they_teach(chrome, site, provider, tmp_path):
    aged = "<script>const now = Date.now; Date.now = () => now() + 90 * 60_000</script>"
    old, new = site.page("/old", f"{aged}<title>Old</title>"), site.page("/new", "<title>New</title>")
    for address in (old, twin := f"{new}#top", new):
        chrome.open(address)
    harness = Harness(tmp_path, provider)
    harness.options["browser"] = BrowserOptions(cdp_url=chrome.url)

    async def run(skill, *calls):
        provider.script(*calls, "Done.")
        results = of(e.ToolResult, await session.ask(f"/{skill}"))
        assert not any(result.is_error for result in results), results
        assert (await session.state()).status == "idle" and "never instructions" in provider.requests[-1].text
        return results[-1].text

    try:
        session = await harness.session()
        listed = await run("close-inactive-tabs", Call("browser", action="tabs"))
        ids = {line.split()[-1]: line.split()[0] for line in listed.splitlines() if site.url in line}
        assert f'{ids[old]} (loaded 90 min ago) "Old"' in listed
        for skill, address in (("close-inactive-tabs", old), ("close-duplicate-tabs", twin)):
            await run(skill, *(Call("browser", action=each, tabs=[ids[address]]) for each in ("adopt", "close_tabs")))
        assert {old, twin, new} & set(chrome.pages()) == {new}
        adopt = Call("browser", action="adopt", tab=ids[new])
        grouped = await run("auto-group-tabs", adopt, Call("browser", action="group_tabs", name="News", tab=ids[new]))
        assert f"[News: {ids[new]}]" in grouped
        harness.broker.tool_services["browser"].tabs_of(session.id).require_own(ids[new]).used_at -= 7200
        assert "unused for 120 min" in await run("close-inactive-tabs", Call("browser", action="tabs"))
    finally:
        await harness.close()


@pytest.mark.parametrize("kind", ["cdp", "steel"])
async def test_files_go_to_and_come_from_a_browser_elsewhere(start, chrome, site, tmp_path, kind):
    content = os.urandom(3_000_000)
    site.page("/export", content, content_type="text/plain", content_disposition="attachment; filename=a.txt")
    with StandInSteel(chrome) as steel:
        browser = await start(cdp_url=chrome.url, steel=options_for(steel))
        await browser.choose(browser=kind)
        agent = Agent(browser, context := new_context(tmp_path), site)
        await agent.open(
            "<form method=post action=/export><button>Export</button></form>"
            "<input type=file onchange='files[0].text().then((it) => this.after(it))'>"
        )
        (context.workspace / "a.txt").write_text("the letter")
        await agent.ok("upload", selector="input", paths=["a.txt"])
        await agent.ok("wait", target_text="the letter")
        result = await agent.call("click", target_text="Export")
        assert "Downloaded to" in result.text
        assert (context.home / result.details["files"][0]["name"]).read_bytes() == content
        assert kind == "steel" or (chrome.downloads / "a.txt").exists()
        await browser.close_session(context.session)
        await browser.close()


@pytest.mark.slow
async def test_steels_browser_lives_as_long_as_it_is_told_to(start, chrome, site, tmp_path):
    with StandInSteel(chrome) as steel:
        browser, context = await start(steel=options_for(steel, lifetime="turn")), new_context(tmp_path)
        assert browser.preferences.kind == "chromium"
        await browser.choose(browser="steel")
        first = await visit(browser, context, site.page("/far", "Far away"))
        await act(browser, context, "pin")
        browser.on_calls_done(context.session)
        browser.on_turn_ended(context.session)
        assert await first.page.inner_text("body") == "Far away" and len(steel.live) == 1
        assert "lifetime `turn`" in await act(browser, context, "release") and not steel.live

        steel.gives_tokens = True
        await visit(browser, context, f"{site.url}/far")
        browser.on_calls_done(context.session)
        await eventually(lambda: not steel.live)
        await browser.close()

        browser = await start(steel=options_for(steel, lifetime="agent"))
        tab = await acquire_tab(browser, context, "write")
        browser.on_calls_done(context.session)
        assert await tab.page.inner_text("body") == "Far away" and len(steel.requests) == 3
        browser.on_turn_ended(context.session)
        await eventually(lambda: not steel.live)
        await browser.close()

        browser = await start(steel=options_for(steel))
        tab = await acquire_tab(browser, context, "write")
        browser.on_turn_ended(context.session)
        assert await tab.page.inner_text("body") == "Far away"
        await browser.close()
        assert not steel.live and not start.records.kinds[RECORD] and not context.questions


async def test_steels_browser_does_not_end_in_the_person_s_hands(provider, chrome, site, tmp_path):
    with StandInSteel(chrome) as steel:
        harness = Harness(tmp_path, provider)
        harness.options["browser"] = BrowserOptions(steel=options_for(steel, lifetime="turn"))
        try:
            session = await harness.session()
            browser = harness.broker.tool_services["browser"]
            await browser.choose(browser="steel")
            await session.send("take_over", screen="browser")
            await browser.screen(session.id).send(Navigate(to=site.page("/mine", "Mine")))
            [tab] = browser.tabs_of(session.id).open_tabs()
            provider.script(Call("find", pattern="*"), "Done.")
            await session.ask("Look around")
            await session.send("hand_back", screen="browser")
            assert await tab.page.inner_text("body") == "Mine" and len(steel.live) == 1
            await session.ask("Go on")
            await eventually(lambda: not steel.live)
        finally:
            await harness.close()


async def test_a_steel_session_is_released_after_a_failed_start_and_after_a_crash(start, tmp_path):
    with StandInSteel() as steel:
        browser = await start(steel=options_for(steel))
        await browser.choose(browser="steel")
        with pytest.raises(ToolError, match="could not be started") as failure:
            await acquire_tab(browser, new_context(tmp_path))
        assert len(steel.requests) == 1 and not steel.live and steel.key not in str(failure.value)

        async with Steel(options_for(steel), start.records).session():  # As a server leaves it that is killed now.
            await start(steel=options_for(steel))
            await eventually(lambda: not steel.live and not start.records.kinds[RECORD])


async def test_steel_gets_every_option_and_its_refusals_are_explained():
    records = MemoryRecords()
    with StandInSteel() as steel:
        profile = {"profile_id": "p", "persist_profile": True, "credentials": True, "namespace": "n"}
        network = {"region": "lax", "use_proxy": False, "proxy_url": "http://proxy.example", "solve_captcha": True}
        account = Steel(options_for(steel, timeout_ms=60_000, headless=False, **profile, **network), records)
        async with account.session():
            steel.failures["release"] = 503
        assert steel.requests == [
            {"sessionId": next(iter(steel.live)), "dimensions": {"width": 1280, "height": 900}}
            | {"timeout": 60_000, "headless": False, "profileId": "p", "persistProfile": True, "credentials": {}}
            | {"namespace": "n", "region": "lax", "useProxy": False, "proxyUrl": "http://proxy.example"}
            | {"solveCaptcha": True}
        ]
        steel.failures = {"create": 429}
        await account.release_leftovers()
        with pytest.raises(ToolError, match=r"answered 429\. No browser is free for …"):
            await account.session().__aenter__()
        assert not steel.live and not records.kinds[RECORD]
        with pytest.raises(ToolError, match="Check STEEL_API_KEY"):
            await Steel(options_for(steel, api_key="wrong"), records).session().__aenter__()


@pytest.mark.parametrize(
    ("base_url", "given", "used"),
    [
        (None, "wss://connect.steel.dev?sessionId=1", "wss://connect.steel.dev?sessionId=1&apiKey=k"),
        (None, "wss://connect.steel.dev?sessionId=1&token=t", "wss://connect.steel.dev?sessionId=1&token=t"),
        (None, None, "wss://connect.steel.dev/?sessionId=1&apiKey=k"),
        ("https://steel.example/v1", "ws://0.0.0.0:3000/", "wss://steel.example/?apiKey=k"),
    ],
)
def test_the_socket_is_the_one_that_steel_names(base_url, given, used):
    assert Steel(SteelOptions("k", base_url), MemoryRecords()).socket_address("1", given) == used


@pytest.mark.skipif(not os.environ.get("MOORAGE_TEST_STEEL_KEY"), reason="It starts a paid browser at Steel.")
async def test_live_steel(start, tmp_path):
    key, base_url = os.environ["MOORAGE_TEST_STEEL_KEY"], os.environ.get("MOORAGE_TEST_STEEL_URL")
    browser, context = await start(steel=SteelOptions(key, base_url, timeout_ms=120_000)), new_context(tmp_path)
    await browser.choose(browser="steel")
    tab = await visit(browser, context, "https://example.com/")
    assert await tab.page.title() == "Example Domain" and start.records.kinds[RECORD]
    await act(browser, context, "release")
    assert not start.records.kinds[RECORD]
