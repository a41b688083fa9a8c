"""A person's set-up, from the settings to the page that lists it."""

from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import visit
from tests.support.provider import Call, Say
from tests.support.setup import put_all


def test_instructions_are_saved_a_command_runs_and_the_set_up_is_listed(page, shared_app, shared_provider, tmp_path):
    files = {"CLAUDE.md": "@<b>gone.md @gone.md", "api/AGENTS.md": "Tuples.", ".claude/settings.json": '{"<b>": 1}'}
    put_all(tmp_path, files | {".claude/commands/git/status.md": "Explain !`echo clean`"})
    visit(page, "/settings")
    for text in ("Be brief.", "Be very brief.", ""):
        page.locator("#own-instructions").fill(text)
        with page.expect_response("**/api/instructions") as saved:
            page.get_by_role("button", name="Save instructions").click()
        assert saved.value.json()["text"] == text
        expect(page.locator("#instructions [name=version]")).to_have_value(saved.value.json()["version"])

    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script(Call("read", path="api"), Say("All clean."))
    visit(page, f"/s/{session.id}")
    page.get_by_role("textbox", name="Message", exact=True).fill("/stat")
    page.get_by_role("option", name="/git:status").click()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Trust", exact=True).click()
    expect(page.get_by_text("/git:status ran")).to_be_attached()
    expect(page.get_by_text("The model was given api/AGENTS.md")).to_be_attached()
    session.finished()

    page.locator("#meter").click()
    page.get_by_role("link", name="Set-up:").click()
    unused = page.get_by_role("region", name="Not used")
    expect(unused).to_contain_text("Imported by CLAUDE.md. It does not exist.")
    expect(unused).to_contain_text("<b>")
    expect(page.get_by_role("region", name="Used", exact=True)).to_contain_text("api/AGENTS.md")
    assert serious_faults(page) == []
