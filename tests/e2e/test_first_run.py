"""From an empty home to a first answer, and the tour."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, message_box, say, visit
from tests.support.provider import Say
from tests.support.settings import field, without_models


@pytest.mark.slow
def test_a_local_server_takes_one_click(unstarted, provider, new_page):
    provider.key, provider.listed = None, [{"id": "smol", "owned_by": "llamacpp"}]
    without_models(unstarted).env["MOORAGE_LOCAL_SERVERS"] = provider.url
    page = visit(new_page(unstarted.start()))
    expect(page.get_by_text("llama.cpp is running")).to_be_visible()
    assert serious_faults(page) == []
    message_box(page).fill("Typed before there was a model")
    button(page, "Use it").click()
    expect(button(page, "Model: smol")).to_be_visible()
    expect(message_box(page)).to_be_focused()
    provider.script(Say("Ahoy"))
    page.keyboard.press("Enter")
    expect(page.locator("#thread")).to_contain_text(re.compile("Typed before.*Ahoy", re.DOTALL))


def test_a_pasted_key_is_tested_and_then_a_waiting_session_goes_on(unstarted, provider, new_page):
    pi = unstarted.root / "user" / ".pi" / "agent"
    pi.mkdir(parents=True)
    (pi / "auth.json").write_text(json.dumps({"github-copilot": {"type": "oauth", "access": "a", "refresh": "r"}}))
    page = visit(new_page(without_models(unstarted).start()))
    expect(page.locator("#first-run")).to_contain_text(re.compile("No local model server found.*OAuth", re.DOTALL))
    button(page, "Enter its address…").click()
    expect(page.get_by_role("dialog").locator("h3")).to_have_text(["On your own machine", "Elsewhere"])
    page.keyboard.press("Escape")
    say(page, "Anybody there?")
    expect(page.locator("#model-notice")).to_contain_text("no model yet. Add a provider in Settings")
    waiting = page.url

    button(visit(page), "OpenAI").click()
    expect(field(page, "API key")).to_be_focused()
    page.get_by_text("More options").click()
    field(page, "Address").fill(provider.url)
    field(page, "API key").fill("sk-mistyped")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("status")).to_contain_text("Wrong key.")
    assert "openai" not in [each["id"] for each in unstarted.get("/api/settings")["providers"]]
    field(page, "API key").fill(f" {provider.key} ")
    page.keyboard.press("Enter")
    expect(button(page, "Model: m")).to_be_visible()

    provider.script(Say("Here now"))
    button(visit(page, waiting), "Retry").click()
    expect(page.locator("#thread")).to_contain_text("Here now")
    expect(page.locator("#model-notice")).to_be_empty()


@pytest.mark.slow
def test_the_tour_goes_on_through_a_second_tab_a_reload_and_a_killed_server(unstarted, new_page, problems):
    problems.allow_outage()
    page = visit(new_page(without_models(unstarted).start()))
    button(page, "Start the tour").click()
    expect(button(page, "Model: Scripted tour (not a real model)")).to_be_visible()
    expect(page).to_have_title("Scripted tour · Moorage")
    other = visit(page.context.new_page(), page.url)
    button(other, "4 minutes").click()
    page.reload()
    expect(page.locator("#thread")).to_contain_text("Under way")
    unstarted.crash()
    unstarted.start()
    expect(other.locator("#thread")).to_contain_text("The server restarted")
    say(page, "!touch ashore")
    for tab in (page, other):
        expect(tab.get_by_text("That was the tour.").first).to_be_visible()
        expect(tab.locator("#thread").get_by_text("Welcome aboard")).to_have_count(1)
    assert "tour" not in unstarted.http.get("/complete/workspaces").text.replace(str(unstarted.root), "")
    expect(button(visit(page, "/settings"), "Start the tour")).to_be_visible()
