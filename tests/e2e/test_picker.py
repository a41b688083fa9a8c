"""The composer's model, thinking level and meter."""

import gzip
import re
import threading
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.pages import button, message_box, say, visit
from tests.support.provider import Hold, Say
from tests.support.server import data_of
from web.site import STATIC_FOLDER

DEEP = {"id": "deep", "name": "Deep", "reasoning": True, "context_window": 20_000, "input_price": 3, "output_price": 15}


@pytest.fixture(autouse=True)
def _lab(shared_app, shared_provider):
    shared_provider.listed = [f"plain-{number}" for number in range(300)]
    shared_app.http.delete("/api/providers/lab")
    form = {"id": "lab", "base_url": shared_provider.url, "key": shared_provider.key}
    shared_app.http.post("/api/providers", json=form).raise_for_status()
    shared_app.http.put("/api/providers/lab/models", json=DEEP)
    shared_app.http.put("/api/models/star", json={"model": "lab/deep"})


def options(page):
    return page.get_by_role("listbox", name="Models").get_by_role("option")


def test_the_keyboard_picks_a_model_and_a_level_and_every_tab_follows(page, shared_app, shared_session):
    other, press = visit(page.context.new_page(), f"/s/{shared_session.id}"), page.keyboard.press
    message_box(visit(page, f"/s/{shared_session.id}")).fill("A draft")
    button(page, "Model: m").press("Enter")
    expect(options(page)).to_contain_text(["openai-completions/m", re.compile(r"20k context \$3 / \$15"), "All models"])
    expect(options(page)).to_have_count(3)
    press("ArrowUp")
    press("Enter")
    expect(options(page)).to_have_count(305)
    page.keyboard.type("nothing")
    expect(page.get_by_role("dialog").get_by_text("No matches")).to_be_visible()
    press("Enter")
    press("Escape")
    expect(button(page, "Model: m")).to_be_focused()
    press("Enter")
    page.keyboard.type("LAB 217")
    expect(options(page)).to_contain_text(["Price unknown"])
    with page.expect_response("**/star"):
        press("Shift+Enter")
    press("Enter")
    expect(button(other, "Model: plain-217")).to_be_visible()
    expect(other.locator("#thinking")).to_have_count(0)
    expect(message_box(page)).to_be_focused()
    expect(message_box(page)).to_have_value("A draft")

    say(other, "/model")
    expect(options(other)).to_have_count(4)
    options(other).filter(has_text="Deep").click()
    button(page, "Thinking: Auto").press("Enter")
    expect(button(page, "Auto")).to_be_focused()
    press("ArrowUp")
    press("Enter")
    expect(button(other, "Thinking: High")).to_be_visible()
    page.reload()
    expect(page.locator("#model-controls")).to_contain_text(re.compile(r"Deep\s+Thinking: High\s+Context: 0%"))
    button(page, "Thinking: High").click()
    button(page, "Auto").click()
    expect(button(other, "Thinking: Auto")).to_be_visible()
    app = shared_session.app
    fork = app.http.post(f"{shared_session.path}/fork", json={}).json()
    assert app.get(shared_session.path)["thinking"] is fork["thinking"] is None
    assert not data_of("user_message", shared_session.events())


@pytest.mark.slow
def test_a_new_session_starts_with_what_was_picked_before_a_reload(page, shared_provider):
    button(visit(page), "Model: m").click()
    options(page).filter(has_text="Deep").click()
    expect(button(page, "Model: Deep")).to_be_visible()
    button(page, "Thinking: Auto").click()
    button(page, "Low").click()
    expect(button(page, "Thinking: Low")).to_be_visible()
    page.reload()
    expect(page.locator("#model-controls")).to_contain_text(re.compile(r"Deep\s+Thinking: Low"))
    say(page, "Hello")
    expect(page.locator("#thread")).to_contain_text("ok")
    assert (shared_provider.requests[-1].model, shared_provider.requests[-1].body["reasoning_effort"]) == (
        "deep",
        "low",
    )
    expect(button(visit(page), "Model: m")).to_be_visible()


def test_the_open_meter_follows_the_session_and_compacts_it(page, shared_app, shared_provider):
    shared_provider.cached, session = 600, shared_app.session(model="lab/deep")
    visit(page, f"/s/{session.id}").locator("#meter").click()
    usage = page.get_by_role("group", name="Context and cost")
    expect(usage).to_contain_text("0 of 20k (0%)")
    expect(button(page, "Compact now")).to_be_disabled()
    shared_provider.script(Say("word " * 4000))
    [answer] = data_of("assistant_message", session.ask("Hello"))
    expect(page.locator("#meter")).to_have_text(f"Context: {round(sum(answer['usage'].values()) / 200)}%")
    expect(usage).to_contain_text(re.compile(r"Cache hits.*\(\d+%\).*Session cost\$0\.0\d+\s", re.DOTALL))
    session.send("configure", model="lab/plain-1")
    session.ask("Again")
    expect(usage).to_contain_text(re.compile(r"of 128k.*\+ unknown\s+The price of \d requests? is unknown", re.DOTALL))
    button(page, "Compact now").click()
    expect(page.locator("#thread")).to_contain_text("Compacted")
    compacted = data_of("compacted", session.events())[-1]
    assert compacted["tokens_before"] - compacted["tokens_after"] > 1280  # enough to move the meter
    expect(page.locator("#meter")).to_have_text(f"Context: {round(compacted['tokens_after'] / 1280)}%")


def test_a_session_whose_model_has_gone_says_how_to_go_on(page, shared_app):
    session = shared_app.session(model="lab/deep")
    visit(page, f"/s/{session.id}")
    shared_app.http.delete("/api/providers/lab")
    say(page, "Hello")
    expect(page.locator("#model-notice")).to_contain_text("no longer available. Choose one below")
    button(page, "Choose a model").click()
    options(page).first.click()
    expect(page.locator("#model-notice")).to_be_empty()
    button(page, "Retry").click()
    assert data_of("turn_ended", session.finished(2))[-1]["reason"] == "done"


@pytest.mark.slow
def test_on_a_phone_the_popovers_fit_and_axe_finds_nothing_serious(phone, shared_app, shared_provider):
    session = shared_app.session(model="lab/deep")
    visit(phone, f"/s/{session.id}")
    for name in ("model", "thinking", "meter"):
        phone.locator(f"#{name}").tap()
        expect(phone.locator(":popover-open :is([role=option], button)").first).to_be_visible()
        expect(phone.locator(":popover-open")).to_be_in_viewport(ratio=1)
        assert serious_faults(phone) == []
        phone.keyboard.press("Escape")
    shared_provider.script([Say("Begun"), Hold(threading.Event())])
    session.send("prompt", text="Go")
    expect(button(phone, "Stop")).to_be_visible()
    boxes = [phone.locator(it).bounding_box() for it in ("#model", "#meter", ".segmented.while-busy")]
    assert all(left["x"] + left["width"] <= right["x"] + 1 for left, right in pairwise(boxes))


def test_the_controls_add_little_to_the_page():
    files = [STATIC_FOLDER / "css/models.css", *STATIC_FOLDER.glob("js/models/*")]
    assert sum(len(gzip.compress(file.read_bytes())) for file in files) < 4000
