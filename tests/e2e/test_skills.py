"""/skills, and skills in the composer and the conversation."""

import re
import threading
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, message_box, visit
from tests.support.provider import Call, Hold, Say
from tests.support.skills import put_skill, skill_text

MARKUP = "<b hx-get=/x>bold</b>"


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def tick(page, name):
    page.get_by_role("radio", name=re.compile(f"^{name}")).check()


def listed(page):
    return page.get_by_role("list", name="Skills", exact=True).get_by_role("link")


def test_a_skill_is_created_run_from_the_composer_and_kept_to_its_scope(page, shared_app, shared_provider):
    visit(page, "/skills/new")
    field(page, "Instructions").fill("# Report\n\nSay what changed.")
    expect(page.locator("#preview h1")).to_have_text("Report")
    field(page, "Name").fill("Not a name")
    expect(page.locator("#problems")).to_contain_text("is not a skill's name")
    field(page, "Name").fill("settings")
    field(page, "Description").fill(f"Reports: {MARKUP}")
    tick(page, "Only these")
    page.get_by_role("checkbox", name="read", exact=True).check()
    field(page, "Patterns").fill("Bash(git status:*)")
    button(page, "Add a parameter").click()
    page.keyboard.type("since")
    page.get_by_role("checkbox", name="Required").check()
    tick(page, "Preview")
    expect(page.get_by_role("heading", name="Report")).to_be_visible()
    assert not serious_faults(page)
    button(page, "Create").click()

    button(page, "Try it").click()
    expect(message_box(page)).to_have_value("/skill:settings ")
    expect(page.locator("#skill")).to_contain_text(MARKUP)
    message_box(page).fill("/sett")
    expect(page.locator("#suggestions [role=option]")).to_contain_text(["/settings", "/skill:settings"])
    message_box(page).press("ArrowDown")
    message_box(page).press("Enter")
    expect(field(page, "since")).to_be_focused()
    done = threading.Event()
    calls = [Call("skill", action="load", name="writing-skills"), Call("bash", command="touch outside")]
    shared_provider.script(calls, [Say("Refused, then."), Hold(done)])
    page.keyboard.type("v1 to v2\n")
    expect(page.locator(".bubble")).to_have_text('/skill:settings {"since":"v1 to v2"}')
    expect(page.locator(".call")).to_contain_text(["writing-skills", "refused"])
    active = page.get_by_role("group", name="Active skill")
    expect(active).to_have_text(["settings allows only read bash(git status:*)", "writing-skills is active"])
    expect(page.locator("#resources dl")).to_contain_text("settings")
    assert not (shared_app.workspace / "outside").exists()
    done.set()
    expect(active).to_have_count(0)


@pytest.mark.slow
def test_an_edit_survives_a_reload_and_a_change_elsewhere_and_can_be_undone(page, shared_app, problems):
    problems.allow("status of 409")
    page.on("dialog", lambda dialog: dialog.accept())
    schema = "parameters: {type: object, properties: {level: {type: string, enum: [low, high]}}}"
    file = put_skill(shared_app.home / "skills", "tidy", f"# A comment\nmodel: any\nallowed-tools: Read\n{schema}")
    file.write_text(file.read_text().replace("A skill", "Rule: tidy"))
    visit(page, "/skills/user/tidy")
    button(page, "Save").click()
    expect(page.locator("#problems")).to_be_empty()
    field(page, "Instructions").fill("Mine.")
    field(page, "Parameter’s description").fill("How far")
    page.reload()
    expect(field(page, "Instructions")).to_have_value("Mine.")

    file.write_text(file.read_text().replace("Do it.", "Theirs."))
    page.keyboard.press("Control+s")
    button(page, "See the other version").click()
    expect(field(page, "Content")).to_have_value(re.compile("Theirs"))
    button(page, "Close").click()
    assert "Mine." not in file.read_text()
    button(page, "Save mine anyway").click()
    expect(page.locator("#unsaved")).to_be_hidden()
    assert all(kept in file.read_text() for kept in ("Mine.", "How far", "# A comment", "model: any", "Read", "high"))

    tick(page, "History")
    button(page, "Restore").first.click()
    expect(page.locator("#skill-body")).to_have_value("Theirs.")
    tick(page, "Files")
    button(page, "New file").click()
    field(page, "Path").fill("notes/a #1.md")
    field(page, "Content").fill("Notes")
    button(page.get_by_role("dialog"), "Save").click()
    button(page, "notes/a #1.md").click()
    field(page, "Content").fill("More notes")
    button(page.get_by_role("dialog"), "Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()

    tick(page, "Raw file")
    field(page, "SKILL.md").fill(file.read_text().replace("name: tidy", "name: neat"))
    expect(page.locator("#skill-name")).to_have_value("neat")
    button(page, "Save").click()
    expect(page.get_by_role("heading", name="neat")).to_be_visible()
    assert (file.parent.with_name("neat") / "notes/a #1.md").read_text() == "More notes"
    assert not file.exists()


@pytest.mark.slow
def test_skills_are_found_copied_exported_deleted_and_brought_back_on_a_phone(phone, shared_app, problems):
    problems.allow("status of 409")
    put_skill(shared_app.workspace / ".claude/skills", "deploy", description=f"Ships {MARKUP}")
    put_skill(shared_app.root / "user/.pi/agent/skills", "cracked", "allowed-tools: {a: [")
    visit(phone, "/skills?source=shared")
    expect(listed(phone)).to_have_text(["cracked"])
    expect(phone.locator("#skill-list")).to_contain_text("Broken")
    assert not serious_faults(phone)
    tick(phone, "Workspace")
    phone.get_by_role("searchbox", name="Search skills").fill("SHIPS")
    expect(listed(phone)).to_have_text(["deploy"])
    listed(phone).click()

    button(phone, "Copy to edit").click()
    field(phone, "Name").fill("deploy")
    button(phone, "Copy").click()
    expect(phone.locator("#problems")).to_contain_text("It hides the workspace skill")
    assert phone.locator("#editor").evaluate("page => page.scrollWidth <= page.clientWidth")
    with phone.expect_download() as download:
        phone.get_by_role("link", name="Export as a zip").click()
    assert zipfile.ZipFile(download.value.path()).namelist() == ["deploy/SKILL.md"]
    button(phone, "Delete").click()
    button(phone, "Restore deploy").click()
    expect(listed(phone).filter(has_text="deploy")).to_have_count(2)
    phone.get_by_role("switch", name="Enable deploy").first.click()
    expect(phone.locator("#skill-list")).to_contain_text("Disabled")

    phone.locator("#zip").set_input_files(download.value.path())
    field(phone, "Name").fill("deploy-too")
    button(phone.get_by_role("dialog"), "Import").click()
    expect(phone.get_by_role("heading", name="deploy-too")).to_be_visible()


@pytest.mark.slow
def test_each_tab_keeps_its_own_draft_and_a_closed_tab_s_is_offered(page, shared_app):
    file = put_skill(shared_app.home / "skills", "twice")
    other = page.context.new_page()
    for tab, text in [(page, "First."), (other, "Second.")]:
        tab.on("dialog", lambda dialog: dialog.accept())
        field(visit(tab, "/skills/user/twice"), "Instructions").fill(text)
    page.reload()
    expect(field(page, "Instructions")).to_have_value("First.")
    button(page, "Save").click()
    expect(page.locator("#unsaved")).to_be_hidden()
    other.reload()
    expect(field(other, "Instructions")).to_have_value("Second.")
    other.close()

    button(page, "Load them here").click()
    expect(field(page, "Instructions")).to_have_value("Second.")
    assert "First." in file.read_text()
    button(page, "Save mine anyway").click()
    expect(page.locator("#unsaved")).to_be_hidden()
    expect(button(page, "Load them here")).to_be_hidden()

    file.write_text(skill_text("twice"))
    tick(visit(page, "/skills/user/twice"), "History")
    button(page, "Restore").first.click()
    expect(page.locator("#skill-body")).to_have_value("Second.")


@pytest.mark.slow
def test_a_draft_follows_a_rename_and_outlasts_a_deletion(page, shared_app, problems):
    problems.allow("status of 40[49]")
    skills = put_skill(shared_app.home / "skills", "before").parents[1]
    field(visit(page, "/skills/user/before"), "Instructions").fill("Mine.")
    shared_app.http.put("/api/skills/user/before", json={"fields": {"name": "after"}, "rename": True})
    button(page, "Save").click()
    expect(page.get_by_text("before was renamed to after")).to_be_visible()
    expect(page).to_have_url(re.compile("/skills/user/after$"))
    button(page, "Save mine anyway").click()
    expect(page.locator("#unsaved")).to_be_hidden()
    assert "Mine." in (skills / "after/SKILL.md").read_text() and not (skills / "before").exists()

    field(page, "Instructions").fill("Still mine.")
    shared_app.http.delete("/api/skills/user/after")
    button(page, "Save").click()
    expect(page.get_by_text("There is no skill named after")).to_be_visible()
    expect(field(page, "Instructions")).to_have_value("Still mine.")
    button(page, "Create").click()
    expect(page.get_by_role("heading", name="after")).to_be_visible()
    assert "Still mine." in (skills / "after/SKILL.md").read_text()


@pytest.mark.slow
def test_export_upload_and_replace_do_what_they_say(page, shared_app, problems):
    problems.allow("status of 409")
    skills = put_skill(shared_app.home / "skills", "bystander").parents[1]
    notes = put_skill(skills, "packed").with_name("notes.txt")
    notes.write_text("old")
    tick(visit(page, "/skills/user/packed"), "Files")
    for answer, left in [("dismiss", "old"), ("accept", "new")]:
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        with page.expect_response("**/skills/user/packed"):
            page.locator("#uploads").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"new"})
        assert notes.read_text() == left

    tick(page, "Edit")
    for name in ("packed", "repacked"):
        field(page, "Name").fill(name)
        field(page, "Instructions").fill(f"Typed as {name}.")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as a zip").click()
        assert f"Typed as {name}." in zipfile.ZipFile(download.value.path()).read(f"{name}/SKILL.md").decode()

    (skills / "repacked/notes.txt").unlink()
    visit(page, "/skills").locator("#zip").set_input_files(download.value.path())
    field(page, "Name").fill("bystander")
    expect(button(page, "Replace mine")).to_be_hidden()
    button(page, "Cancel").click()
    page.locator("#zip").set_input_files(download.value.path())
    button(page, "Replace mine").click()
    expect(page.get_by_role("heading", name="repacked")).to_be_visible()
    assert (skills / "repacked/notes.txt").exists() and not (skills / "bystander/notes.txt").exists()
