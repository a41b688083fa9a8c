"""Approvals, the composer's mode and sandbox, and their section of /settings."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.modes import bash, require_sandbox
from tests.support.pages import button, message_box, say, visit
from tests.support.provider import Call, Say


def terms(page):
    return page.get_by_role("button", name=re.compile("^Mode:"))


def choose(page, label):
    terms(page).click()
    page.get_by_role("group", name="Mode and sandbox").get_by_role("button", name=re.compile(f"^{label} ")).click()


def card(page, what):
    return page.get_by_role("group", name=f"Approval needed {what}")


def test_from_choosing_a_mode_to_revoking_a_rule(app, provider, page, phone):
    require_sandbox()
    command = "echo '<b>hi</b>' | tee ran"
    provider.script([bash(command), Call("write", path="docs/a.md", content="# Hello\n")])
    choose(visit(page), "Ask")
    choose(page, "Workspace")
    say(page, "go")
    expect(card(page, "Run a command").locator("pre")).to_have_text(command)
    expect(terms(page)).to_have_accessible_name("Mode: Ask Workspace sandbox")

    visit(phone, page.url)
    expect(card(phone, "Create docs/a.md").locator("ins")).to_have_text("# Hello")
    assert not serious_faults(phone) and phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    card(page, "Create").get_by_text("stop asking").click()
    card(page, "Create").get_by_label("Rule").fill("write(docs/*.md)")
    card(phone, "Run").get_by_label("Reason").fill("Not now")
    button(card(phone, "Run"), "Deny").tap()
    expect(card(page, "Run")).to_have_count(0)
    button(page, "In this project").click()
    expect(phone.locator(".approval")).to_have_count(0)
    expect(phone.get_by_text("denied", exact=False).first).to_be_visible()
    expect(page.locator(".activity")).to_have_count(0)
    assert [path.name for path in app.workspace.iterdir()] == ["docs"] and "Not now" in provider.requests[-1].text

    provider.script(bash("touch allowed"))
    say(page, "again")
    button(card(page, "Run"), "Allow").click()
    expect(page.locator(".activity")).to_have_count(0)
    assert (app.workspace / "allowed").exists()
    choose(phone, "Read-only")
    expect(terms(page)).to_have_accessible_name("Mode: Read-only Workspace sandbox")

    visit(page, "/settings")
    button(page, "Revoke write(docs/*.md)").click()
    expect(page.get_by_text("No rules")).to_be_visible()
    page.get_by_label("Default sandbox").select_option("Offline")
    expect(page.get_by_text("but with no network")).to_be_visible()
    assert app.get("/api/permissions") == {"mode": "full", "sandbox": "offline", "sandbox_problem": None, "rules": []}
    expect(terms(visit(page))).to_have_accessible_name("Mode: Full Offline sandbox")


@pytest.mark.slow
def test_the_menu_says_that_the_sandbox_leaves_the_projects_keys_readable(app, provider, page):
    require_sandbox()
    (app.workspace / ".env").write_text("KEY=quince")
    terms(visit(page)).click()
    page.get_by_role("button", name=re.compile(r"^Workspace .*Reads most files, \.env too")).click()
    provider.script(bash("cat .env"), Say("Seen."))
    say(page, "go")
    expect(page.get_by_text("Seen.").first).to_be_visible()
    assert "KEY=quince" in provider.requests[-1].text


@pytest.mark.slow
def test_the_focus_goes_on_after_an_answer_and_a_denied_call_has_not_failed(page, shared_app, shared_provider):
    session = shared_app.session(mode="ask")
    shared_provider.script([Call("find", pattern="*"), Call("read", path="missing"), bash("seq 1"), bash("seq 2")])
    say(visit(page, f"/s/{session.id}"), "go")
    expect(page.locator(".approval")).to_have_count(2)
    button(page, "Allow").first.press("Enter")
    expect(page.locator(".approval")).to_have_count(1)
    expect(page.locator(".approval")).to_be_focused()
    button(page, "Deny").click()
    expect(message_box(page)).to_be_focused()
    expect(page.locator(".run .facts")).to_have_text("1 failed, 1 denied")
