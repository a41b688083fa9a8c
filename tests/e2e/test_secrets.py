"""Secrets in /settings, the card that asks for one, and the approval that lets a project use one."""

from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.modes import bash
from tests.support.pages import button, say, visit
from tests.support.provider import Call, Say
from tests.support.secrets import VALUE
from tests.support.terminals import files_with

PASTE = """(field, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
}"""


def test_the_inbox_stores_no_secret_and_shows_an_edited_plan_after_a_reload(shared_app, shared_provider, phone):
    shared_provider.script(Call("ask", question="Which key?", secret="SSH_KEY"), Call("plan", text="```\nmake\n```"))
    shared_app.session().send("prompt", text="go")
    visit(phone, "/inbox").get_by_label("SSH_KEY").evaluate(PASTE, "greengage, first line\ngreengage, second line\n")
    expect(phone.locator(".secret textarea")).to_be_visible()
    shared_app.session(mode="plan").send("prompt", text="go")
    phone.locator(".plan .copy").tap()
    expect(phone.locator(".copied")).to_be_visible()
    phone.locator(".secret textarea").press_sequentially("!")
    assert "greengage" not in phone.evaluate("JSON.stringify([localStorage, sessionStorage])")

    phone.get_by_text("Edit the plan").tap()
    phone.get_by_label("The plan", exact=True).fill("make test")
    phone.reload()
    expect(phone.get_by_label("The plan", exact=True)).to_be_visible()
    expect(phone.get_by_label("The plan", exact=True)).to_have_value("make test")


def test_from_adding_a_secret_to_revoking_it(app, provider, page):
    section, dialog = page.locator("#secrets"), page.locator("#settings-dialog")
    button(visit(page, "/settings"), "Add a secret").click()
    dialog.get_by_label("Name").fill("SHOP_KEY")
    dialog.get_by_label("Value").fill(VALUE)
    button(dialog, "Save").click()
    expect(section).to_contain_text("Each project asks first")

    provider.script(
        bash("echo $SHOP_KEY", secrets=["SHOP_KEY"]),
        Call("ask", question="I need the deploy key to publish the site.", secret="DEPLOY_KEY"),
        bash('echo "$DEPLOY_KEY" | wc -l', secrets=["DEPLOY_KEY"]),
        Say("Published."),
    )
    say(visit(page), "go")
    approval = page.get_by_role("group", name="Run a command with the secret SHOP_KEY")
    expect(approval).to_be_visible()
    button(approval, "Allow").click()
    card = page.get_by_role("group", name="The agent asks for a secret")
    card.get_by_label("DEPLOY_KEY").fill(VALUE)
    card.get_by_label("DEPLOY_KEY").evaluate(PASTE, "greengage, first line\ngreengage, second line\n")
    card.locator("textarea").press_sequentially("!")
    page.set_viewport_size({"width": 390, "height": 800})
    assert not serious_faults(page) and page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert "greengage" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    button(card, "Save").click()
    expect(page.get_by_text("Published.").first).to_be_visible()
    assert provider.requests[-1].body["messages"][-1]["content"].strip() == "2"
    assert not files_with(app.home, "greengage") and "greengage" not in page.content() + str(app.get("/api/secrets"))

    for format in ("markdown", "html"):
        assert "Published." in app.http.get(f"/api/sessions/{page.url.rpartition('/')[2]}/export?format={format}").text

    visit(page, "/settings#secrets")
    section.get_by_role("button", name="Revoke SHOP_KEY").click()
    expect(section.get_by_role("button", name="Revoke")).to_have_count(1)
    button(section, "Edit SHOP_KEY").click()
    dialog.get_by_label("Only for these hosts").fill("https://api.shop.test/v1, *.shop.test")
    button(dialog, "Save").click()
    expect(section).to_contain_text("Sent only to api.shop.test, *.shop.test")
    button(section, "Remove DEPLOY_KEY").click()
    button(dialog, "Remove").click()
    expect(section).not_to_contain_text("DEPLOY_KEY")
