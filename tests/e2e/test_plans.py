"""A plan's card, and the checklist."""

from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, message_box, say, visit
from tests.support.provider import Call, Say

PLAN = "# Mend the gate\n\n1. Sand it\n2. Paint it <b>red</b>"
ITEMS = [{"text": "Sand it", "status": "done"}, {"text": "Paint it <b>green</b>", "status": "active"}]


def test_from_commenting_on_a_plan_to_following_its_checklist(page, phone, shared_app, shared_provider):
    session = shared_app.session(mode="plan")
    shared_provider.script(Call("plan", text="Burn it"), Call("plan", text=PLAN), Call("todo", items=ITEMS), Say("Ok"))
    say(visit(page, f"/s/{session.id}"), "Mend the gate")
    card = page.get_by_role("group", name="Plan to approve")
    expect(card).to_contain_text("After you approve, the mode is Full")
    card.get_by_label("Comment on the plan").fill("No fire")
    card.get_by_label("Comment on the plan").press("Enter")
    expect(card.get_by_role("heading")).to_have_text("Mend the gate")
    expect(page.locator(".reviewed")).to_contain_text("No fire")

    card.get_by_text("Edit the plan").click()
    editor = card.get_by_label("The plan", exact=True)
    editor.fill("Paint it green")
    editor.press("Enter")
    editor.press_sequentially("twice")
    card.get_by_label("Comment on the plan").fill("Soon")
    page.reload()
    expect(editor).to_be_visible()
    expect(card.locator(".prose")).to_be_hidden()
    expect(editor).to_have_value("Paint it green\ntwice")
    visit(phone, page.url)
    expect(button(phone, "Approve")).to_be_visible()
    assert not serious_faults(phone) and phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    button(card, "Approve").click()

    checklist = page.get_by_role("group", name="Checklist")
    expect(checklist.locator("summary")).to_have_text("1 of 2 Paint it <b>green</b>")
    expect(page.locator(f"#row-{session.id}")).to_contain_text("1 of 2")
    expect(page.locator(".reviewed").last).to_contain_text("edited and approved")
    expect(page.locator("#terms")).to_have_accessible_name("Mode: Full No sandbox")
    expect(message_box(page)).to_have_value("")
    told = shared_provider.requests[-1].text
    assert "Paint it green\\ntwice" in told and "They said: Soon" in told
    checklist.locator("summary").click()
    expect(checklist.get_by_role("listitem")).to_have_text(["Done: Sand it", "In progress: Paint it <b>green</b>"])
    assert not serious_faults(page)
    button(phone, "Clear the checklist").tap()
    expect(checklist).to_have_count(0)
