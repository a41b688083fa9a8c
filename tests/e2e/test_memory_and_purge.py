from playwright.sync_api import expect

from tests.support.provider import Call, Say

KEY = "sk_live_medlar_5521"


def test_notes_are_undone_edited_and_found_and_a_selected_key_is_purged(app, page, new_page):
    earlier, session = app.session(), app.session()
    earlier.ask(f"The boiler's key is {KEY}")
    notes = [Call("memory", action="add", text=text, scope="user") for text in ("Likes <b>tea</b>", "Has a cat")]
    app.provider.script(notes, Say("Noted."), Call("memory", action="search", text="boiler"))
    app.provider.script(Say(f"It is `{KEY}`, as [you said](/s/{earlier.id}?at=3)."))
    session.ask("Remember that")
    page.goto(f"/s/{session.id}")
    row = page.locator(".remark", has_text="Remembered about you: Likes <b>tea</b>")
    row.get_by_role("button", name="Undo").click()
    expect(row.get_by_role("button")).to_have_count(0)
    expect(row).to_contain_text("Undone:")
    session.ask("What is the boiler's key?")
    expect(page.get_by_role("link", name="you said")).to_have_attribute("href", f"/s/{earlier.id}?at=3")
    page.get_by_text("Search sessions", exact=True).locator("visible=true").click()
    expect(page.locator(".sheet").get_by_role("link").locator("visible=true").first).to_be_visible()

    other = new_page(app)
    other.goto("/settings#memory")
    other.get_by_text("About you").click()
    other.get_by_label("Memory: About you").fill("- Has two cats\n")
    app.http.put("/api/memory", json={"text": "- Has a cat\n- Cycles\n"})
    other.reload()
    other.locator("#memories").get_by_role("button", name="Save").first.click()
    expect(other.get_by_label("Memory: About you")).to_have_value("- Has two cats\n- Cycles\n")

    other.goto(f"/s/{earlier.id}")
    page.locator(".answer code", has_text=KEY).select_text()
    page.get_by_role("button", name="Menu", exact=True).click()
    page.get_by_role("button", name="Purge text").click()
    expect(page.locator(".places li")).to_have_count(2)
    expect(page.locator("#purge-report")).to_contain_text("It was sent to")
    page.get_by_role("button", name="Purge it").click()
    expect(page.get_by_role("heading", name="Purged")).to_be_visible()
    expect(other.get_by_text("You purged a text")).to_be_visible()
    assert KEY not in other.content() + page.content()
