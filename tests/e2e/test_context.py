"""The breakdown that the meter opens."""

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import visit
from tests.support.provider import Call, Say


@pytest.mark.parametrize("device", ["page", "phone"])
@pytest.mark.slow
def test_the_meter_says_what_fills_a_small_window_and_what_is_left_out(request, device, shared_app, shared_provider):
    page = request.getfixturevalue(device)
    form = {"id": device, "base_url": shared_provider.url, "key": shared_provider.key}
    shared_app.http.post("/api/providers", json=form).raise_for_status()
    shared_app.http.put(f"/api/providers/{device}/models", json={"id": "small", "context_window": 8000})
    (shared_app.workspace / "AGENTS.md").write_text("Keep it tidy.\n" * 1000)
    session = shared_app.session(model=f"{device}/small")
    session.ask("Hello")
    visit(page, f"/s/{session.id}").locator("#meter").click()
    usage = page.get_by_role("group", name="Context and cost")
    expect(usage).to_contain_text("Instructions shortened")
    usage.locator("summary", has_text="Left out").press("Enter")

    shared_provider.script(Call("use_tool", name="grep", arguments='{"pattern": "<b>"}'), Say("None."))
    session.ask("Search")
    usage.locator("summary", has_text="Results").click()
    expect(usage.get_by_role("link", name="grep <b>")).to_be_visible()
    expect(usage.get_by_text("The context window is too small for them.")).to_be_visible()
    expect(usage).to_be_in_viewport(ratio=1)
    assert serious_faults(page) == []
    expect(page.locator("#resources")).to_contain_text("left out")
    context = shared_app.get(f"{session.path}/context")
    assert context["window"] == 8000 and {"name": "browser", "reason": "window"} in context["left_out"]
