"""/webhooks, from making one to deleting it."""

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.git import repository
from tests.support.pages import button, visit
from tests.support.webhooks import deliver, pull_request


def test_from_making_a_webhook_to_deleting_it(app, page):
    dialog, rows = page.locator("#settings-dialog"), page.locator("#webhook-list")
    visit(page, "/schedules").get_by_role("link", name="Webhooks").click()
    page.wait_for_url("/webhooks")
    button(page, "New webhook").click()
    dialog.get_by_label("Prompt").fill("Review this pull request")
    dialog.get_by_label("Events").fill("issues, pull_request.opened")
    dialog.get_by_text("Access, model and limits").click()
    dialog.get_by_label("Secrets").check()
    dialog.get_by_label("Dollars per run").fill("0.5")
    button(dialog, "Create").click()
    secret = dialog.get_by_label("Secret", exact=True).input_value()
    button(dialog, "Done").click()
    [hook] = app.get("/api/webhooks")["webhooks"]
    assert (hook["allows"], hook["budget"]["dollars"], len(hook["events"])) == (["secrets"], 0.5, 2)

    deliver(app.client(), hook | {"secret": secret}, b"{}", "d0", "ping")
    deliver(app.client(), hook | {"secret": secret}, pull_request(), event="pull_request")
    rows.locator("summary").click()
    expect(rows.get_by_role("listitem")).to_contain_text(["pull_request.opened", "Ignored"])
    run = rows.get_by_role("listitem").get_by_role("link").get_attribute("href")
    button(rows, "Pause").click()
    expect(button(rows, "Resume")).to_be_visible()
    assert not serious_faults(page)

    button(rows, "Edit").click()
    dialog.get_by_label("Secrets").uncheck()
    app.http.patch(f"/api/webhooks/{hook['id']}", json={"name": "From another tab"})
    button(dialog, "Save").click()
    expect(rows).to_contain_text("Gets no memory or secrets")
    expect(rows).to_contain_text("From another tab")
    button(rows, "New secret").click()
    button(dialog, "Replace the secret").click()
    assert dialog.get_by_label("Secret", exact=True).input_value() not in ("", secret)
    button(dialog, "Done").click()
    button(rows, "Delete").click()
    button(dialog, "Delete").click()
    expect(rows).to_contain_text("No webhooks")

    expect(visit(page, run).locator(".bubble")).to_have_text("Review this pull request")
    page.get_by_text("Payload", exact=True).click()
    expect(page.locator(".enclosure pre")).to_contain_text("Oil the gate")


@pytest.mark.slow
def test_a_new_webhook_gets_worktrees_by_the_workspace_that_is_typed(app, page):
    project, dialog = repository(app.workspace / "project"), page.locator("#settings-dialog")
    visit(page, "/webhooks")
    for prompt, workspace, is_ticked in (("a", project, True), ("b", project, False), ("c", app.workspace, True)):
        button(page, "New webhook").click()
        dialog.get_by_label("Prompt").fill(prompt)
        dialog.get_by_label("Workspace", exact=True).fill(str(workspace))
        expect(dialog.get_by_label("worktree")).to_be_checked()
        dialog.get_by_label("worktree").set_checked(is_ticked)
        button(dialog, "Create").click()
        button(dialog, "Done").click()
    made = {hook["prompt"]: hook["worktree"] for hook in app.get("/api/webhooks")["webhooks"]}
    assert made == {"a": True, "b": False, "c": False}


@pytest.mark.slow
def test_an_open_row_goes_without_an_error_when_its_webhook_is_deleted_elsewhere(app, page):
    hook = app.http.post("/api/webhooks", json={"prompt": "Look into it"}).json()
    rows = visit(page, "/webhooks").locator("#webhook-list")
    with page.expect_response("**/webhooks/list"):
        rows.locator("summary").click()
    app.http.delete(f"/api/webhooks/{hook['id']}").raise_for_status()
    expect(rows).to_contain_text("No webhooks")
