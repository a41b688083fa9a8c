"""The person's own changes in the Files tab, documents' previews, and starting in a new folder."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import documents
from tests.support.axe import serious_faults
from tests.support.files import body, browse, entry, names, panel
from tests.support.pages import button, message_box, visit


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def session(shared_app, work):
    return shared_app.session(workspace=str(work))


def text_box(page):
    return page.get_by_role("textbox", name="The file's text")


def choose(page, action):
    button(panel(page), "File actions").click()
    button(panel(page), action).click()
    return page.get_by_role("dialog")


@pytest.mark.slow
def test_typed_text_outlasts_another_file_a_reload_an_outage_and_a_newer_version(page, session, work, problems):
    problems.allow("409|ERR_FAILED")
    (file := work / "a.txt").write_bytes(b"one\r\n")
    (work / "b.txt").write_text("other")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    expect(browse(page, session, "a.txt")).to_have_text("one")
    assert not any("/editor" in url or "/file-actions/" in url for url in requested)
    button(panel(page), "Edit").click()
    text_box(page).fill("one\nmine\n")
    button(panel(page), "Up").click()
    entry(page, "b.txt").click()
    expect(body(page)).to_have_text("other")
    page.reload()
    button(panel(page), "a.txt").click()
    expect(text_box(page)).to_have_value("one\nmine\n")
    page.route("**/text/**", lambda route: route.abort(), times=1)
    text_box(page).press("Control+s")
    expect(panel(page).get_by_role("alert")).to_contain_text("cannot be reached")
    assert not serious_faults(page)
    file.write_text("newer")
    button(panel(page), "Save").click()
    button(page.get_by_role("dialog"), "Replace").click()
    expect(page.locator("#file-editor [role=status]")).to_have_text("Saved")
    assert (file.read_bytes(), (work / "a (2).txt").read_text()) == (b"one\r\nmine\r\n", "newer")
    button(panel(page), "Close").click()
    expect(body(page)).to_contain_text("mine")
    assert not page.evaluate("Object.keys(localStorage).filter((key) => key.includes('file:'))")


@pytest.mark.slow
def test_saving_in_one_tab_keeps_what_a_closed_tab_had_typed(page, session, work):
    (file := work / "a.txt").write_text("one")
    tabs = {"mine": page, "theirs": page.context.new_page()}
    for tab in tabs.values():
        browse(tab, session, "a.txt")
        button(panel(tab), "Edit").click()
        expect(text_box(tab)).to_have_value("one")
    for text, tab in tabs.items():
        text_box(tab).fill(text)
    tabs["theirs"].close()
    text_box(page).press("Control+s")
    expect(page.locator("#file-editor [role=status]")).to_have_text("Saved")
    page.reload()
    expect(text_box(page)).to_have_value("theirs")
    button(panel(page), "Discard").click()
    button(page.get_by_role("dialog"), "Discard").click()
    expect(body(page)).to_have_text(file.read_text())
    assert file.read_text() == "mine"


@pytest.mark.slow
def test_files_are_made_renamed_and_deleted_on_a_phone(phone, session, work, problems):
    problems.allow("409")
    (work / "taken").write_text("kept")
    browse(phone, session)
    for action, name in (("New folder", "notes (1)"), ("New file", "it's #1.md")):
        choose(phone, action).get_by_label("Name").fill(name)
        phone.keyboard.press("Enter")
        expect(panel(phone).get_by_role("heading", name=name)).to_be_visible()
    text_box(phone).fill("draft")
    button(panel(phone), "Up").click()
    expect(names(phone)).to_have_text(["it's #1.md"])
    dialog = choose(phone, "Rename")
    dialog.get_by_label("Name").fill("taken")
    phone.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("there already")
    dialog.get_by_label("Name").fill("ideas")
    phone.keyboard.press("Enter")
    expect(body(phone)).to_have_accessible_name("ideas")
    entry(phone, "it's #1.md").click()
    button(panel(phone), "Save").click()
    expect(phone.locator("#file-editor [role=status]")).to_have_text("Saved")
    assert (work / "ideas/it's #1.md").read_text() == "draft"
    button(panel(phone), "Up").click()
    expect(body(phone)).to_have_accessible_name("ideas")
    expect(choose(phone, "Delete")).to_contain_text("This folder and the item in it")
    expect(button(dialog, "Cancel")).to_be_focused()
    button(dialog, "Delete").click()
    expect(names(phone)).to_have_text(["taken"])
    assert os.listdir(work) == ["taken"]


@pytest.mark.slow
def test_a_name_with_slashes_makes_its_folders(page, session, work, problems):
    problems.allow("404|409")
    (work / "src").mkdir()
    browse(page, session)
    choose(page, "New file").get_by_label("Name").fill("src/app/a.py")
    page.keyboard.press("Enter")
    expect(text_box(page)).to_be_focused()
    button(panel(page), "Close").click()
    choose(page, "Rename").get_by_label("Name").fill("../lib/b.py")
    page.keyboard.press("Enter")
    expect(body(page)).to_have_accessible_name("b.py")
    assert list(work.rglob("*.py")) == [work / "src/lib/b.py"]


def test_documents_are_previewed_as_text(page, session, work):
    for name, make in {"a.xlsx": documents.budget, "b.docx": documents.lease, "c.ipynb": documents.notebook}.items():
        (work / name).write_bytes(make())
    expect(browse(page, session, "a.xlsx").get_by_role("rowheader")).to_have_text(["1", "3", "4"])
    button(panel(page), "Old (hidden)").click()
    expect(body(page)).to_contain_text("1048576")
    for name, words in (("b.docx", "Lease <b>"), ("c.ipynb", "<script>1</script>")):
        button(panel(page), "Up").click()
        entry(page, name).click()
        expect(body(page)).to_contain_text(words)
    expect(body(page).get_by_role("img", name="Output")).to_have_js_property("naturalWidth", 80)


def test_a_session_starts_in_a_clone(phone, work):
    subprocess.run(["git", "init", "-q", work / "origin.git"], check=True)
    message_box(visit(phone, "/")).fill("Hello")
    button(phone, "New folder or clone").click()
    dialog = phone.get_by_role("dialog")
    dialog.get_by_label("Repository to clone").fill(f"{work}/none.git")
    assert dialog.get_by_label("Folder on the server").input_value().endswith("/none")
    dialog.get_by_label("Folder on the server").fill(f"{work}/app")
    button(dialog, "Clone").click()
    expect(dialog.get_by_role("alert")).to_contain_text("does not exist")
    dialog.get_by_label("Repository to clone").fill(f"{work}/origin.git")
    phone.keyboard.press("Enter")
    expect(phone.locator("#workspace")).to_have_value(f"{work}/app")
    expect(message_box(phone)).to_have_value("Hello")
    assert sorted(os.listdir(work)) == ["app", "origin.git"] and (work / "app/.git").is_dir()


@pytest.mark.slow
def test_a_reload_during_a_clone_keeps_what_was_typed_but_no_token(page):
    clone = {"id": "c", "state": "running", "message": "Connecting"}
    page.route("**/api/clones**", lambda route: route.fulfill(json=clone))
    page.route("**/api/clones/c", lambda route: route.fulfill(json=clone))
    button(visit(page, "/"), "New folder or clone").click()
    dialog = page.get_by_role("dialog")
    button(dialog, "Create").click()
    expect(dialog.get_by_label("Folder on the server")).to_be_focused()
    dialog.get_by_label("Repository to clone").fill("https://me:s3cret@git.invalid/app.git")
    button(dialog, "Clone").click()
    expect(dialog.get_by_role("status")).to_have_text("Connecting")
    page.reload()
    expect(dialog.get_by_label("Repository to clone")).to_have_value("https://git.invalid/app.git")
    assert dialog.get_by_label("Folder on the server").input_value().endswith("/app")
    assert "s3cret" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
