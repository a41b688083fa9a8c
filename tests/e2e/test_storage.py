from playwright.sync_api import expect


def test_storage_is_measured_when_looked_at_and_a_removal_says_what_goes(app, page):
    old, kept = app.session(), app.session()
    app.http.patch(f"/api/sessions/{old.id}", json={"title": "<b>Tea</b>", "archived": True})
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
    expect(dialog).to_contain_text("1 session, about 3 MB")
    expect(dialog.get_by_role("listitem")).to_contain_text("<b>Tea</b>")
    dialog.get_by_role("button", name="Delete for good").click()
    expect(section.get_by_role("group", name="Uploads")).to_have_count(0)
    assert [each["id"] for each in app.get("/api/storage")["sessions"]] == [kept.id]
