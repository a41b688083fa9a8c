"""/settings: providers, models, defaults, spending and caps."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, say, visit
from tests.support.provider import Fail, Provider, Say
from tests.support.settings import field, item, manage, without_models
from tests.support.waiting import wait


@pytest.fixture
def lab(unstarted, provider):
    """A server whose one provider was added in /settings, and lists many models."""
    provider.listed = ["m", *(f"org/model-{number}" for number in range(200))]
    app = without_models(unstarted).start()
    app.http.post("/api/providers", json={"name": "Lab", "base_url": provider.url, "key": provider.key})
    return app


def outcome(page):
    return page.get_by_role("dialog").get_by_role("status")


@pytest.mark.slow
def test_a_provider_is_added_tested_changed_and_removed(unstarted, provider, new_page, problems):
    problems.allow("status of 400")
    without_models(unstarted).env["MOORAGE_PUBLIC_URL"] = f"{unstarted.url}/agent"
    page, asked = new_page(unstarted.start(), base_url=f"{unstarted.url}/agent/"), []
    page.on("request", lambda request: asked.append(request.url))
    button(visit(page, "settings"), "Add provider").click()
    button(page, "Any compatible address").click()
    field(page, "Address").fill(f"{provider.url}/nowhere")
    field(page, "API key").fill(provider.key)
    button(page, "Test").click()
    expect(outcome(page)).to_contain_text("Wrong address.")
    expect(field(page, "Address")).to_be_focused()
    field(page, "Address").fill(provider.url)
    page.get_by_text("More options").click()
    field(page, "Name").fill("Lab")
    field(page, "Model id").fill("ghost")
    field(page, "Headers").fill("X-Team: a:b")
    provider.otherwise = lambda request: (
        Fail(404, "The model does not exist") if request.model == "ghost" else Say("OK")
    )
    button(page, "Connect").click()
    expect(outcome(page)).to_contain_text("No such model.")
    field(page, "Model id").fill("")
    button(page, "Connect").click()
    expect(item(page, "Lab")).to_contain_text("1 model")
    expect(item(page, "m")).to_contain_text("Default")
    expect(field(page, "API key")).to_have_count(0)

    manage(page, "Lab", "Change")
    expect(field(page, "API key")).to_have_value("")
    with Provider() as elsewhere:
        field(page, "Address").fill(elsewhere.url)
        button(page, "Save").click()
        expect(outcome(page)).to_contain_text("never sent to another address")
        expect(field(page, "API key")).to_be_focused()
        assert elsewhere.connections == 0
    field(page, "Address").fill(provider.url)
    field(page, "API key").fill("sk-for-later")
    button(page, "Save").click()
    button(page, "Save anyway").click()
    expect(item(page, "Lab")).to_contain_text("Failing")
    provider.key = "sk-for-later"
    button(page, "Test").click()
    expect(item(page, "Lab")).to_contain_text("It works.")
    assert provider.requests[-1].headers["x-team"] == "a:b"

    manage(page, "Lab", "Remove")
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("No providers yet.*No models yet", re.DOTALL))
    assert [url for url in asked if not url.startswith(f"{unstarted.url}/agent/") or "sk-" in url] == []


@pytest.mark.slow
def test_models_are_searched_starred_typed_and_made_the_default(lab, provider, new_page, problems):
    problems.allow("status of 400")
    page = visit(new_page(lab), "/settings")
    button(page, "Show all 201").click()
    expect(page.locator(".model")).to_have_count(201)
    field(page, "Search models").fill("LAB 177")
    expect(page.locator(".model")).to_have_count(1)
    button(page, "Star").click()
    expect(button(page, "Star")).to_have_attribute("aria-pressed", "true")
    button(page, "Make default").click()
    expect(field(page, "Default model")).to_have_value("lab/org/model-177")

    manage(page, "Lab", "Add a model by hand")
    for label, value in {"Model id": "own", "Name": "My own", "Context window": "64000", "Input": "0.5"}.items():
        field(page, label).fill(value)
    field(page, "Reasoning").select_option("Yes")
    button(page, "Save").click()
    expect(outcome(page)).to_contain_text("both input and output")
    field(page, "Output").fill("2")
    button(page, "Save").click()
    field(page, "Search models").fill("own")
    expect(item(page, "My own")).to_contain_text(re.compile(r"reasoning.*64k context.*\$0\.50 / \$2", re.DOTALL))
    for label, choice in {"Default model": "My own", "Thinking level": "Low"}.items():
        with page.expect_response("**/settings/defaults"):
            field(page, label).select_option(label=choice)
    say(visit(page), "Hello")
    expect(page.locator("#thread")).to_contain_text("ok")
    assert (provider.requests[0].model, provider.requests[0].body["reasoning_effort"]) == ("own", "low")
    assert [each["id"] for each in lab.get("/api/models")["models"] if each["starred"]] == ["lab/org/model-177"]

    button(item(visit(page, "/settings"), "My own"), "Edit").click()
    expect(field(page, "Context window")).to_have_value("64000")
    button(page, "Remove my changes").click()
    expect(item(page, "My own")).to_have_count(0)


@pytest.mark.slow
def test_spending_tells_what_is_unknown_and_a_cap_stops_the_next_request(lab, provider, new_page):
    provider.cached = 500
    lab.session().ask("At no known price")
    page = visit(new_page(lab), "/settings")
    today = page.get_by_role("table").get_by_role("row").nth(1)
    expect(today).to_contain_text(re.compile(r"\(\d+%\).*Unknown", re.DOTALL))
    lab.http.put("/api/providers/lab/models", json={"id": "m", "input_price": 2000, "output_price": 0})
    session = lab.session()
    session.ask("At a price")
    page.reload()
    expect(today).to_contain_text(re.compile(r"\$\d\.\d\d \+ unknown"))
    field(page, "Dollars per session").fill("0.5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The caps are saved.")).to_be_visible()
    assert lab.get("/api/spending/caps") == {"session": 0.5, "day": None}
    expect(field(visit(page, "/settings"), "Dollars per session")).to_have_value("0.50")
    say(visit(page, f"/s/{session.id}"), "More")
    expect(page.locator("#questions")).to_contain_text("the cap is $0.50")


@pytest.mark.slow
def test_a_stale_tab_saves_only_what_was_changed_in_it(lab, new_page):
    page = visit(new_page(lab), "/settings")
    expect(field(page, "Requests")).to_have_value("500")
    lab.http.patch("/api/spending/caps", json={"day": 7})
    field(page, "Dollars per session").fill("2")
    button(page, "Save caps").click()
    expect(field(page, "Dollars per day")).to_have_value("7")
    assert lab.get("/api/spending/caps") == {"session": 2, "day": 7}
    lab.http.patch("/api/spending/caps", json={"session": 3})
    field(page, "Dollars per day").fill("")
    button(page, "Save caps").click()
    expect(field(page, "Dollars per session")).to_have_value("3")
    assert lab.get("/api/spending/caps") == {"session": 3, "day": None}

    lab.http.patch("/api/spending/backstop", json={"dollars": 5})
    field(page, "Requests").fill("40")
    button(page, "Save limits").click()
    expect(field(page, "Dollars")).to_have_value("5")
    assert lab.get("/api/spending/backstop") == {"dollars": 5, "requests": 40}
    field(page, "Requests").fill("500")
    field(page, "Dollars").fill("")
    button(page, "Save limits").click()
    wait(lambda: lab.get("/api/spending/backstop") == {"dollars": None, "requests": 500})

    button(item(page, "m"), "Edit").click()
    field(page, "Context window").fill("9000")
    lab.http.put("/api/providers/lab/models", json={"id": "m", "input_price": 1, "output_price": 2, "vision": False})
    button(page, "Save").click()
    expect(item(page, "m")).to_contain_text(re.compile(r"text only.*9k context.*\$1 / \$2", re.DOTALL))

    manage(page, "Lab", "Change")
    field(page, "API key").fill(lab.provider.key)
    lab.http.patch("/api/providers/lab", json={"name": "Bench", "headers": {"X-Team": "a"}})
    button(page, "Save").click()
    expect(item(page, "Bench")).to_be_visible()
    assert lab.get("/api/providers/lab")["header_names"] == ["X-Team"]


def test_of_two_quick_choices_the_last_holds_and_another_default_stays(lab, new_page):
    page = visit(new_page(lab), "/settings")
    expect(field(page, "Default mode")).to_be_visible()
    lab.http.patch("/api/settings", json={"model": "lab/org/model-1"})
    with page.expect_response(lambda response: "high" in (response.request.post_data or "")):
        field(page, "Thinking level").evaluate("""select => ["low", "high"].forEach((level) => {
          select.value = level;
          select.dispatchEvent(new Event("change", { bubbles: true }));
        })""")
    saved = lab.get("/api/settings")
    assert (saved["model"], saved["thinking"]) == ("lab/org/model-1", "high")


def test_what_cannot_be_used_has_its_reason_and_axe_finds_nothing_serious(lab, provider, new_page):
    pi = lab.root / "user" / ".pi" / "agent"
    pi.mkdir(parents=True)
    (pi / "auth.json").write_text(json.dumps({"github-copilot": {"type": "oauth", "access": "a", "refresh": "r"}}))
    (pi / "settings.json").write_text("{broken")
    lab.session().ask("Hello")
    page = visit(new_page(lab, viewport={"width": 390, "height": 844}), "/settings")
    expect(item(page, "github-copilot")).to_contain_text(re.compile("Cannot be used.*OAuth", re.DOTALL))
    expect(page.get_by_text(re.compile("settings.json: not valid JSON"))).to_be_visible()
    assert page.locator(".settings").evaluate("page => page.scrollWidth <= page.clientWidth")
    assert serious_faults(page) == []
    manage(page, "Lab", "Change")
    button(page.get_by_role("dialog"), "Test").click()
    expect(outcome(page)).to_contain_text("It works.")
    assert serious_faults(page) == []


@pytest.mark.slow
def test_scoped_only_and_names_only_hold_on_every_page(unstarted, provider, new_page):
    models = provider.models_json()["providers"]["openai-completions"]
    models["models"] = [{"id": "secret-1", "name": "Fast"}, {"id": "secret-2", "name": "Dear"}]
    (unstarted.home / "models.json").write_text(json.dumps({"providers": {"lab": models}}))
    unstarted.env |= {"MOORAGE_RESTRICT_MODELS_TO_SCOPED": "1", "MOORAGE_FORCE_MODEL_ALIAS_LABELS": "1"}
    unstarted.env["MOORAGE_MODEL"] = "lab/secret-1"
    page = visit(new_page(unstarted.start()), f"/s/{unstarted.session().id}")
    button(page, "Model: Fast").click()
    expect(page.get_by_role("option", name="Fast")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text(re.compile("secret-|Dear"))
    expect(page.locator("[title*=secret-]")).to_have_count(0)

    button(visit(page, "/settings"), "Test").click()
    expect(item(page, "lab")).to_contain_text("answered as Fast")
    provider.otherwise = lambda request: Fail(404, "The model secret-1 does not exist")
    button(page, "Test").click()
    expect(item(page, "lab")).to_contain_text("No such model.")
    expect(field(page, "Default model")).to_be_disabled()
    expect(page.locator("body")).not_to_contain_text(re.compile("secret-|Dear"))
    field(page, "Search models").fill("dear")
    expect(page.get_by_text("Not allowed")).to_be_visible()
    button(item(page, "Dear"), "Star").click()
    expect(page.get_by_text("Not allowed")).to_be_hidden()
    button(visit(page), "Model: Fast").click()
    expect(page.get_by_role("option", name="Dear")).to_be_visible()


@pytest.mark.slow
def test_the_browser_is_chosen_and_the_raw_keyboard_is_off_until_it_is_switched_on(unstarted, new_page):
    unstarted.env |= {"STEEL_BASE_URL": unstarted.provider.url, "MOORAGE_CHROMIUM": "no-such-program"}
    app = unstarted.start()
    assert app.get("/api/browser") == {"browser": "chromium", "available": ["chromium", "steel"], "raw_keyboard": False}
    assert "MOORAGE_BROWSER_CDP_URL" in app.http.patch("/api/browser", json={"browser": "cdp"}).text
    page = visit(new_page(app), "/settings")
    expect(page.locator("#browser")).to_contain_text("which is not a program")
    field(page, "Raw keyboard").check()
    field(page, "Browser to use").select_option("Steel")
    expect(page.locator("#browser")).to_contain_text("a browser of its own")
    wait(lambda: app.get("/api/browser")["raw_keyboard"])
    page.reload()
    expect(field(page, "Raw keyboard")).to_be_checked()
    field(page, "Raw keyboard").uncheck()
    wait(lambda: not app.get("/api/browser")["raw_keyboard"])
    assert app.get("/api/browser")["browser"] == "steel"


@pytest.mark.slow
def test_a_small_window_comes_with_advice_for_its_server(unstarted, provider, new_page):
    provider.listed = [{"id": "m", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}}]
    page = visit(new_page(unstarted.start()), "/settings")
    expect(item(page, "m").first).to_contain_text("--ctx-size 32768")
    button(item(page, "m").first, "Edit").click()
    expect(page.get_by_role("dialog")).to_contain_text("--ctx-size 32768")


@pytest.mark.slow
def test_the_last_section_is_reached_from_the_list_and_from_a_phone_s_menu(page, phone):
    sections = visit(page, "/settings#extensions").get_by_role("navigation", name="Sections")
    page.wait_for_load_state("networkidle")
    expect(sections.locator("[aria-current]")).to_have_text("Extensions")
    expect(sections.get_by_role("link").last).to_be_in_viewport(ratio=1)
    sections.get_by_role("link", name="Tour").click()
    expect(sections.locator("[aria-current]")).to_have_text("Tour")
    visit(phone, "/settings").get_by_label("Go to a section").select_option("devices")
    expect(phone.get_by_role("heading", name="Devices")).to_be_in_viewport()
