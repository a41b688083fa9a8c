"""Trusting a repository's hooks, what they say in the conversation, and taking the trust back."""

import json

from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, say, visit
from tests.support.provider import Call, Say
from tests.support.setup import put_all

COMMANDS = {
    "SessionStart": "echo '<b>Tea</b> is at five'",
    "PreToolUse": "python3 .claude/hooks/gone.py",
    "Stop": "sh .claude/hooks/lint.sh",
}


def test_from_trusting_a_repository_to_revoking_that(app, provider, page, phone):
    hooks = {event: [{"hooks": [{"command": command}]}] for event, command in COMMANDS.items()}
    script = "echo 'No linter here' >&2\nexit 1\n"
    put_all(app.workspace, {".claude/settings.json": json.dumps({"hooks": hooks}), ".claude/hooks/lint.sh": script})
    provider.script(Call("bash", command="touch made"), Say("Made."))
    say(visit(page), "go")
    expect(page.locator(".trust")).to_contain_text(COMMANDS["SessionStart"])
    visit(phone, page.url).locator(".trust summary").tap()
    expect(phone.get_by_text("No linter here")).to_be_visible()
    assert not serious_faults(phone) and phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    button(page, "Trust").click()

    expect(phone.locator(".approval")).to_contain_text("The PreToolUse hook gone.py did not check this")
    button(phone, "Allow").tap()
    expect(page.locator(".hook summary").first).to_contain_text("told the agent: <b>Tea</b> is at five")
    expect(page.locator(".hook summary").last).to_contain_text("No linter here")

    section = visit(page, "/settings").locator("#trust")
    section.get_by_text(".claude/settings.json").click()
    expect(section).to_contain_text("with .claude/hooks/lint.sh")
    button(section, "Revoke: .claude/settings.json").click()
    expect(section).to_contain_text("No repository has asked yet")
