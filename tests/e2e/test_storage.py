import pytest
from playwright.sync_api import expect

from tests.support.git import repository
from tests.support.pages import button


def test_storage_is_measured_when_looked_at_and_a_removal_says_what_goes(app, page):
    old, kept = app.session(), app.session()
    app.http.patch(f"/api/sessions/{old.id}", json={"title": "<b>Tea</b>", "archived": True})
    app.http.patch(kept.path, json={"title": "<i>Tom's</i> coffee", "archived": True})
    (artifacts := app.home / "sessions" / old.id / "artifacts").mkdir(parents=True)
    (artifacts / "upload").write_bytes(b"1" * 3_000_000)
    page.goto("/settings")
    section, dialog = page.locator("#storage"), page.locator("#settings-dialog")
    expect(section).to_contain_text("Measuring")
    page.get_by_role("link", name="Storage").click()
    expect(section.get_by_role("group", name="Uploads")).to_contain_text("3 MB")

    section.get_by_role("button", name="Review: Conversations").click()
    expect(dialog).to_contain_text("nothing of the kind")
    dialog.get_by_label("Not used for").select_option("0")
    expect(dialog).to_contain_text("2 sessions, about 3 MB")
    expect(dialog.get_by_role("listitem").first).to_contain_text("<b>Tea</b>")
    app.http.patch(kept.path, json={"pinned": True})
    dialog.get_by_role("button", name="Delete for good").click()
    expect(page.locator(".toast")).to_contain_text("Done. “<i>Tom's</i> coffee” was used or pinned meanwhile")
    expect(section.get_by_role("group", name="Uploads")).to_have_count(0)
    assert [each["id"] for each in app.get("/api/storage")["sessions"]] == [kept.id]


@pytest.mark.slow
def test_storage_and_the_list_of_worktrees_follow_each_other(app, page):
    repository(app.workspace)
    for title in ("Tea", "Coffee"):
        app.http.patch(app.session(worktree=True).path, json={"title": title})
    page.goto("/settings")
    section, worktrees = page.locator("#storage"), page.locator("#worktree-list").get_by_role("group")
    expect(worktrees).to_have_count(2)
    page.get_by_role("link", name="Storage").click()
    button(section, "Delete Tea").click()
    button(page, "Delete for good").click()
    expect(worktrees).to_have_count(1)
    expect(button(section, "Delete Tea")).to_have_count(0)

    (app.home / "moorage.db.1.bak").write_text("A copy")  # Only a new measurement shows it.
    worktrees.get_by_role("button", name="Clean up").click()
    expect(section).to_contain_text("Copies from before upgrades")
