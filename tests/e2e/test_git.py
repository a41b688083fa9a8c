"""Committing, merging and pushing from the page."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.conversation import say, visit
from tests.support.git import commit, git, repository
from tests.support.pages import button
from tests.support.provider import Call, Hold, Say


def test_a_worktree_is_committed_by_file_resolved_merged_and_pushed(
    page, shared_app, shared_provider, tmp_path, monkeypatch
):
    project = repository(tmp_path / "project", **{"calc.py": "total = 1\n"})
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(project, "remote", "add", "origin", str(tmp_path / "remote.git"))
    session = shared_app.session(workspace=str(project), worktree=True)
    facts = shared_app.get(session.path)
    branch, dialog, footer = (
        page.locator("#git-status [data-scope]"),
        page.locator("#git"),
        page.locator("#git-actions"),
    )
    shared_provider.script(Call("bash", command="echo 'total = 2' > calc.py; echo note > '<b>.txt'"), Say("Done."))
    say(visit(page, session), "Fix the sum")
    expect(branch).to_have_accessible_name(f"On the branch {facts['branch']}, 2 uncommitted files, level with main")
    session.finished()

    monkeypatch.setattr(shared_provider, "side", lambda request: Say("Raise the total"))
    button(page.locator("#git-status"), "Merge").click()
    expect(dialog).to_contain_text(f"The files in {project} are updated")
    button(dialog, "Cancel").click()
    branch.click()
    expect(page.locator('.changed[data-path="calc.py"] ins')).to_have_text("total = 2")
    button(footer, "Commit").click()
    expect(dialog.get_by_label("Commit message")).to_have_value("Raise the total")
    dialog.get_by_label("<b>.txt").uncheck()
    dialog.get_by_label("Commit message").fill("Raise the total to two")
    button(dialog, "Commit").dblclick()
    expect(page.locator(".remark").last).to_contain_text("Raise the total to two")
    expect(page.locator('.changed:has(.chip:text-is("Committed"))')).to_have_attribute("data-path", "calc.py")
    page.locator("#changes-scope").select_option("uncommitted")
    expect(page.locator("#changes-total")).to_have_text("1 file +1")
    page.locator("#changes-scope").select_option("")
    expect(page.locator('.changed:not(.in-git):has(.chip:text-is("Committed"))')).to_have_attribute(
        "data-path", "calc.py"
    )

    commit(project, **{"calc.py": "total = 3\n"})
    shared_provider.script(
        Call("bash", command="git -c user.name=A -c user.email=a@b merge -X ours main"), Say("Done.")
    )
    button(page.locator("#git-status"), "Merge").click()
    expect(dialog).to_contain_text("conflict in calc.py. Nothing was changed.")
    button(dialog, "Have the agent resolve it").click()
    session.finished(2)
    expect(branch).to_contain_text("↑2")
    button(footer, "Merge").click()
    expect(dialog.get_by_label("Commit message")).to_have_value("Raise the total")
    button(dialog, "Commit and merge").click()
    expect(page.locator(".remark").last).to_have_text(f"You merged {facts['branch']} into main")
    assert [(project / name).read_text() for name in ("calc.py", "<b>.txt")] == ["total = 2\n", "note\n"]
    expect(button(footer, "Merge elsewhere")).to_be_enabled()

    button(footer, "Push").click()
    expect(dialog).to_contain_text("remote.git")
    button(dialog, "Push").click()
    expect(page.locator(".remark").last).to_contain_text("You pushed")
    assert git(tmp_path / "remote.git", "show", f"{facts['branch']}:calc.py") == "total = 2"
    exported = shared_app.http.get(f"{session.path}/export?format=markdown").text
    assert exported.splitlines()[2].endswith(" · project") and f"*You merged {facts['branch']} into main*" in exported

    Path(facts["workspace"], "by-hand.txt").touch()
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(branch.locator(".dirty")).to_be_visible()


def test_a_click_before_the_suggested_message_waits_for_it(page, shared_app, shared_provider, tmp_path, monkeypatch):
    project, arrived = repository(tmp_path / "project"), threading.Event()
    session = shared_app.session(workspace=str(project), worktree=True)
    shared_provider.script(Call("write", path="note.txt", content="note"), Say("Done."))
    session.ask("Write a note")
    monkeypatch.setattr(shared_provider, "side", lambda request: [Hold(arrived), Say("Add a note")])
    button(visit(page, session).locator("#git-status"), "Merge").click()
    form = page.locator("#git form")
    button(form, "Commit and merge").click()
    expect(form).to_have_attribute("aria-busy", "true")
    form.get_by_label("Commit message").fill("On second thoughts")
    expect(form).not_to_have_attribute("aria-busy", "true")
    form.get_by_label("Commit message").clear()

    button(form, "Commit and merge").click()
    arrived.set()
    expect(page.locator(".remark").last).to_contain_text("You merged")
    assert git(project, "log", "-1", "--format=%s", "note.txt") == "Add a note"


def test_a_file_in_the_way_is_named_before_anything_is_committed(page, shared_app, tmp_path):
    project = repository(tmp_path / "project", **{"calc.py": "total = 1\n"})
    session = shared_app.session(workspace=str(project), worktree=True)
    folder = Path(shared_app.get(session.path)["workspace"])
    for file in (folder / "calc.py", folder / "note.txt", project / "calc.py"):
        file.write_text(f"# {file}\n")
    button(visit(page, session).locator("#git-status"), "Merge").click()
    dialog = page.locator("#git")
    expect(dialog).to_contain_text(f"would overwrite uncommitted changes in {project}: calc.py.")
    expect(button(dialog, "Commit and merge")).to_be_disabled()
    dialog.get_by_label("Commit message").fill("Add a note")
    dialog.get_by_label("calc.py").uncheck()
    button(dialog, "Commit and merge").click()
    expect(page.locator(".remark").last).to_contain_text("You merged")
    assert git(project, "show", "--format=", "--name-only") == "note.txt"


@pytest.mark.slow
def test_a_phone_goes_back_to_the_conversation_when_the_agent_is_to_resolve(phone, shared_app, tmp_path):
    project = repository(tmp_path / "project", **{"calc.py": "total = 1\n"})
    session = shared_app.session(workspace=str(project), worktree=True)
    for total, folder in enumerate((project, Path(shared_app.get(session.path)["workspace"])), 2):
        commit(folder, **{"calc.py": f"total = {total}\n"})
    visit(phone, session).locator("#git-status [data-scope]").click()
    button(phone.locator("#git-actions"), "Merge").click()
    button(phone, "Have the agent resolve it").click()
    expect(phone.locator("#panel")).to_be_hidden()
    expect(phone.locator(".bubble")).to_contain_text("calc.py")
