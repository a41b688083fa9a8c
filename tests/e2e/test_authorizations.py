"""Signing in to ChatGPT and OpenRouter from the first page and from /settings."""

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, say, visit
from tests.support.provider import Say
from tests.support.settings import field, item, manage, without_models


def in_new_tab(page, name, choice):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=f"Open {name}").click()
    opened.value.get_by_role("link", name=choice).click()
    return opened.value


@pytest.mark.slow
def test_from_the_first_page_to_an_answer_and_out_and_in_again(unstarted, openai, openrouter, new_page, problems):
    problems.allow(f"went to ({openai.url}|{openrouter.url}|http://localhost:{unstarted.port})/")
    unstarted.prelude = openai.prelude + openrouter.prelude
    page = visit(new_page(without_models(unstarted).start()))
    dialog = page.get_by_role("dialog")
    button(page, "Continue with ChatGPT").dblclick()
    expect(page.get_by_role("link", name="Open ChatGPT")).to_be_focused()
    assert serious_faults(page) == []
    in_new_tab(page, "ChatGPT", "Deny").close()
    expect(dialog).to_contain_text("The sign-in was cancelled")
    button(dialog, "Try again").click()
    expect(in_new_tab(page, "ChatGPT", "Agree").get_by_role("heading")).to_have_text("You are signed in")
    expect(dialog).to_contain_text("You’re using your ChatGPT plan")
    expect(button(dialog, "Got it")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Model: Sol")).to_be_visible()
    openai.api.script(Say("Ahoy"))
    say(page, "Hello")
    expect(page.locator("#thread")).to_contain_text("Ahoy")
    expect(page.locator("#thread")).to_contain_text("ChatGPT plan")

    manage(visit(page, "/settings"), "ChatGPT", "Sign out")
    expect(item(page, "ChatGPT")).to_contain_text("You have signed out")
    assert len(openai.revoked) == 1
    button(item(page, "ChatGPT"), "Sign in").click()
    page.get_by_text("If the last page does not load").click()
    field(page, "Address").fill("127.0.0.1")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("Paste the whole address")
    expect(field(page, "Address")).to_be_focused()
    field(page, "Address").fill(openai.agree(page.get_by_role("link", name="Open ChatGPT").get_attribute("href")))
    page.keyboard.press("Enter")
    button(dialog, "Got it").click()
    expect(item(page, "ChatGPT")).to_contain_text("2 models")

    button(page, "Add provider").click()
    button(dialog, "Continue with OpenRouter").click()
    in_new_tab(page, "OpenRouter", "Agree")
    button(dialog, "Got it").click()
    expect(item(page, "OpenRouter")).to_contain_text("key saved")
