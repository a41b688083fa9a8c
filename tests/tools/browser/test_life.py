"""Chromium is missing, idles out, crashes, or is left behind."""

import json

import pytest

from tests.support.browser import act, chromium_processes, look, new_context, open_browser, visit
from tests.support.waiting import eventually
from tools.browser import chromium, local
from tools.result import ToolError


async def test_without_chromium_one_line_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setattr(chromium, "USUAL_PLACES", ())
    browser = await open_browser(tmp_path, chromium=None)
    with pytest.raises(ToolError, match=r"^Chromium is not installed: run `moorage setup`.*$"):
        await look(browser, new_context(tmp_path))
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


async def test_tabs_and_sign_ins_outlast_idling_and_a_crash(tmp_path, site):
    browser, context = await open_browser(tmp_path), new_context(tmp_path)
    try:
        await visit(browser, context, site.page("/in", set_cookie="user=ada"))
        first = await visit(browser, context, site.page("/account", "Account"))
        browser.links.idle_seconds = 0.01
        await look(browser, context)
        await eventually(lambda: not chromium_processes(tmp_path / "chromium"))

        browser.links.idle_seconds = 600
        assert "/account" in await act(browser, context, "tabs") and not browser.links.running
        second = await look(browser, context, "write")
        assert "loaded anew" in browser.take_notes(context.session)[0]

        [main] = [
            each
            for each in chromium_processes(tmp_path / "chromium")
            if "--type=" not in " ".join(each.info["cmdline"])
        ]
        main.kill()
        await eventually(second.page.is_closed)
        third = await look(browser, context, "write")
        assert third.id == first.id and await third.page.inner_text("body") == "Account"
        assert site.visits.count("/account") == 3 and site.cookies["/account"] == "user=ada" and not context.questions

        assert "omnibox" not in str(await third.link.cdp.send("Target.getTargets", {"filter": [{}]}))
        lines = [" ".join(each.info["cmdline"]) for each in chromium_processes(tmp_path / "chromium")]
        assert all("HttpsUpgrades" in line for line in lines if "--type=renderer" in line)  # Playwright turns it off.
    finally:
        await browser.close()
    await eventually(lambda: not chromium_processes(tmp_path / "chromium"))
