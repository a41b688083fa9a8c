"""Sub-agents in their parent's page, the inbox, and the editor of agents."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.children import Scripts
from tests.support.pages import button, say, visit
from tests.support.provider import Call, Hold, Say


def test_children_are_watched_and_answered_from_their_parent_and_from_the_inbox(app, provider, page, phone):
    scripts, release = Scripts(provider), threading.Event()
    tasks = {"left": "Sound <b>the</b> bay", "right": "Paint the buoy"}
    scripts.add("lead", [Call("task", prompt=prompt, description=title) for prompt, title in tasks.items()])
    scripts.add("left", Call("ask", question="Which bay?"), [Hold(release), Say("Nine fathoms")])
    scripts.add("right", Call("bash", command="touch buoy"))
    parent = app.session(mode="ask")
    say(visit(page, f"/s/{parent.id}"), "lead")
    left, right = (page.locator(".child").filter(has_text=title) for title in tasks.values())
    expect(left).to_contain_text("Waiting for you")
    expect(page.get_by_role("link", name="Inbox")).to_have_text("Inbox2")
    expect(page.locator("#session-list .row")).to_have_count(1)

    visit(phone, "/inbox")
    phone.get_by_label("Your answer").fill("The north")
    assert not serious_faults(phone) and phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    button(page.locator("#child-questions"), "Allow").click()
    expect(right).to_contain_text("Done")
    expect(phone.locator(".question")).to_have_count(1)
    phone.reload()
    expect(phone.get_by_label("Your answer")).to_have_value("The north")
    button(phone, "Answer").click()
    expect(phone.get_by_text("Nothing waits for you")).to_be_visible()
    expect(page.locator("#child-questions .question")).to_have_count(0)

    left.click()
    expect(page.get_by_role("article", name="The parent agent")).to_contain_text("left")
    release.set()
    page.get_by_role("link", name="Back to").click()
    expect(page.get_by_text("lead is done")).to_be_visible()
    assert "The north" in scripts.requests["left"][-1].text and (app.workspace / "buoy").exists()


@pytest.mark.slow
def test_an_agent_is_copied_edited_deleted_and_brought_back(shared_app, page, problems):
    problems.allow("status of 409")
    file = shared_app.home / "agents" / "review.md"
    visit(page, "/skills").get_by_role("link", name="Agents").click()
    page.wait_for_url("/agents")
    page.get_by_text("Reviews changes for faults").first.click()
    button(page, "Edit a copy").click()
    button(page, "Create").click()
    expect(page.get_by_text("has the same name")).to_be_visible()

    page.get_by_text("Yours").click()
    page.get_by_label("The file of review").first.fill("---\nname: review\n---\nBe brief.")
    file.write_text("---\nname: review\n---\nFrom an editor.")
    page.reload()
    button(page, "Save").click()
    expect(page.get_by_role("alert").filter(has_text="has changed since")).to_be_visible()
    assert "From an editor" in file.read_text() and not serious_faults(page)
    button(page, "Save anyway").click()
    expect(button(page, "Save anyway")).to_be_hidden()
    button(page.locator("#agent-list"), "Delete").click()
    expect(page.get_by_text("Yours")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.get_by_text("Yours")).to_be_visible()
    assert file.read_text().endswith("Be brief.")
