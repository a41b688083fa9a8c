from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.git import git, repository
from tests.support.pages import button, choose, say, titled, visit
from tests.support.provider import Call, Say


@pytest.mark.slow
def test_a_worktree_is_offered_used_cleaned_up_and_deleted(page, app, provider):
    repository(app.workspace, **{"a.txt": "a\n", ".gitignore": "*.log\n"})
    git(app.workspace, "branch", "<b>topic")
    where, offer = visit(page).get_by_label("Where to work"), button(page, "Use a worktree")
    expect(where.locator("option")).to_have_text(["Work here", "New worktree", "<b>topic"])
    page.locator("#workspace").fill("..")
    page.keyboard.press("Enter")
    expect(where).to_be_hidden()
    page.locator("#workspace").fill(str(app.workspace))
    page.keyboard.press("Enter")
    expect(where).to_be_visible()
    expect(offer).to_be_hidden()

    provider.script(Call("bash", command="sleep 60", background=True), Call("ask", question="Which?"))
    other = titled(app, "Paint the gate")
    other.send("prompt", text="Go")
    other.until("question")
    expect(page.locator("#worktree-offer")).to_contain_text("Paint the gate is at work in this folder.")
    expect(page.locator(f"#session-list #row-{other.id}")).to_contain_text("1 running")
    assert not serious_faults(page)
    offer.click()
    expect(where).to_have_value(":new")
    provider.script(Call("bash", command="echo b > a.txt; echo 1 > run.log"), Say("Oiled."))
    say(page, "Oil the hinge")
    expect(page.get_by_text("Oiled.")).to_be_visible()
    session = app.get(f"/api/sessions/{page.url.rpartition('/')[2]}")
    expect(page.locator(f"#session-list #row-{session['id']} .about")).to_have_text("workspace oil-the-hinge")
    expect(page.locator("#session-head")).not_to_contain_text("Working")

    visit(page, "/settings#worktrees")
    button(page, "Clean up moorage/oil-the-hinge").click()
    page.get_by_text("Files kept from moorage/oil-the-hinge").click()
    expect(page.get_by_text("run.log")).to_be_visible()
    visit(page, f"/s/{session['id']}")
    assert not Path(session["workspace"]).exists()
    assert app.http.get(f"/api/sessions/{session['id']}/files/run.log").text == "1\n"

    choose(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("is committed to moorage/oil-the-hinge", use_inner_text=True)
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator(f"#session-list #row-{session['id']}")).to_have_count(0)
    assert git(app.workspace, "show", f"{session['branch']}:a.txt") == "b"
