"""What the `browser` tool decides before it needs a browser."""

import json
import re
from pathlib import Path

import pytest

from broker.protocol import events as e
from tests.support.browser import new_context, open_browser
from tests.support.harness import Harness, of
from tests.support.provider import Call, Say
from tools.browser.actions.input import chords
from tools.browser.page.secrets import SecretFields
from tools.browser.tabs.model import TabStrip

ROOT = Path(__file__).parents[3]


@pytest.fixture
async def browser_tool(tmp_path):
    browser = await open_browser(tmp_path, chromium="no-such-chromium")
    yield browser.browser_tool
    await browser.close()


@pytest.fixture
async def harness(tmp_path, provider):
    harness = Harness(tmp_path, provider)
    yield harness
    await harness.close()


async def test_the_schema_is_small_and_the_skill_and_the_manual_cover_it(browser_tool):
    tool = browser_tool.tool
    assert len(json.dumps({"name": tool.name, "description": tool.description, "parameters": tool.parameters})) < 2600
    skill, manual = (
        (ROOT / each).read_text() for each in ("tools/skills/builtin/browser/SKILL.md", "docs/reference/tools.md")
    )
    assert not {*browser_tool.actions, *tool.parameters["properties"]} - {"action"} - set(re.findall(r"`(\w+)", skill))
    assert not {*browser_tool.actions} - set(re.findall(r"`(\w+)", manual))
    reads = {name for name in browser_tool.actions if tool.traits_of({"action": name}).access == "read"}
    looks = {"snapshot", "find", "scrape", "extract", "screenshot", "pdf", "url", "console", "network", "tabs"}
    assert reads == looks | {"wait", "hand_over"}


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ({}, "is one of: navigate"),
        ({"action": ["click"]}, "is one of: navigate"),
        ({"action": "navigate"}, "url is missing. Use: navigate(url, tab?)"),
        ({"action": "click", "ref": "a1", "selector": "a"}, "exactly one of"),
        ({"action": "click", "name": "Save"}, "exactly one of"),
        ({"action": "click", "ref": "a1", "url": "x"}, "it takes no url"),
        ({"action": "wait", "seconds": 1e9}, "120"),
        ({"action": "mouse", "x": float("nan"), "y": 0}, "finite"),
        ({"action": "fill_form", "fields": "[{"}, "fields"),
        ({"action": "extract", "schema": "[" * 100_000}, "schema"),
        ({"action": "type", "ref": "a1", "text": "x" * 100_001}, "100000"),
        ({"action": "click", "ref": "a1", "modifiers": "ctrl+q"}, "modifiers"),
        ({"action": "mouse", "path": [[1]]}, "path"),
        # These are understood, and get as far as the missing browser.
        ({"action": "click", "ref": "a1", "selector": "", "x": 0, "values": [], "submit": False}, "MOORAGE_CHROMIUM"),
        ({"action": "reload", "button": "left", "count": 1, "to": {"ref": ""}}, "MOORAGE_CHROMIUM"),
        ({"action": "type", "ref": "a1", "text": ""}, "MOORAGE_CHROMIUM"),
        ({"action": "drag", "ref": "a1", "to": '{"ref": "a2"}'}, "MOORAGE_CHROMIUM"),
        ({"action": "drag", "ref": "a1", "to": {"ref": "a2", "role": ""}}, "MOORAGE_CHROMIUM"),
    ],
)
@pytest.mark.slow
async def test_arguments_are_taken_as_models_send_them_or_refused_with_the_usage(
    browser_tool, tmp_path, arguments, answer
):
    result = await new_context(tmp_path).run(browser_tool.tool, **arguments)
    assert result.is_error and answer in result.text and len(result.text) < 1000


def test_keys_are_understood_in_their_usual_spellings():
    assert chords("Ctrl+A esc shift+TAB ctrl++ + A") == ["Control+a", "Escape", "Shift+Tab", "Control++", "+", "A"]


def test_an_address_shows_no_password():
    blanked = SecretFields().mask("https://ada:pw@a.example/?user=ada&password=pw&cvv=123#top")
    assert blanked == "https://ada:[hidden]@a.example/?user=ada&password=[hidden]&cvv=[hidden]#top"


async def test_permissions_are_decided_by_the_action_also_in_a_cell(harness, provider):
    provider.script(Call("browser", action="exec", code="print(tabs())\npin()"), Say("Done"))
    [result] = of(e.ToolResult, await (await harness.session(mode="read_only")).ask("Go"))
    assert "no tab open" in result.text and "line 2" in result.text and "read-only" in result.text

    provider.script(Call("browser", action="pin"), Say("Done"))
    session = await harness.session(mode="ask")
    await session.send("prompt", text="Go")
    [question] = of(e.Question, await session.until(e.Question))
    assert question.text.startswith("Use browser: pin") and question.approval.rule == "browser(pin)"


async def test_a_request_to_take_over_needs_no_approval_and_waits_through_a_restart(harness, provider):
    provider.script(Call("browser", action="hand_over", text="Please sign in."), Say("Done"))
    session = await harness.session(mode="ask")
    await session.send("prompt", text="Go")
    [question] = of(e.Question, await session.until(e.Question))
    assert question.kind == "takeover"
    await harness.restart()
    await session.send("answer", question=question.question, value="deny")
    [result] = of(e.ToolResult, await session.until(e.TurnEnded))
    assert result.text == "The person declined to take over."


def test_saved_tabs_keep_their_stored_field_names():
    tab = {"id": "t1", "used": 5.0, "left_at": "https://a.example/", "known_at": 2}
    strip = TabStrip.model_validate({"places": [tab], "active": "t1"})
    [saved] = strip.tabs
    assert (saved.used_at, saved.expected_url, saved.expected_at) == (5.0, "https://a.example/", 2)
    assert strip.model_dump()["places"][0].items() >= tab.items()
