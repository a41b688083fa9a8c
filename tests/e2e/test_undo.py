"""Reviewing what the agent changed, and taking it back."""

import re
import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.conversation import assert_same_as_reloaded, say, visit
from tests.support.pages import button, hold_commands
from tests.support.provider import Call, Fail, Hold, Say
from tests.support.server import data_of
from tests.support.undo import texts, write
from tests.support.waiting import wait

CALC = b"def add(a, b):\r\n    return a - b\r\n"
WORK = "sed -i 's/a - b/a + b  # <b>/' calc.py; mv blue.png logo.png; rm old.txt; mkdir -p dist; touch dist/x"


def test_a_diff_is_reviewed_then_rewound_and_the_rewind_undone(page, shared_app, shared_provider, tmp_path):
    for name, content in {"calc.py": CALC, "old.txt": b"old\n", ".gitignore": b"dist/\n"}.items():
        (tmp_path / name).write_bytes(content)
    Image.new("RGB", (120, 80), "red").save(tmp_path / "logo.png")
    Image.new("RGB", (160, 80), "blue").save(tmp_path / "blue.png")
    session = shared_app.session(workspace=str(tmp_path))
    session.ask("Hello")
    other = visit(page.context.new_page(), session)
    button(visit(page, session), "Show the changes").click()
    expect(page.locator("#changes-list")).to_contain_text("No changes")

    shared_provider.script(Call("bash", command=WORK), Say("Fixed."))
    say(page, "Fix the sum")
    expect(page.locator("#changes-total")).to_have_text("4 files +1 −2")
    calc = page.locator('.changed[data-path="calc.py"]')
    expect(calc.locator("del")).to_have_text("return a - b")
    expect(calc.locator("ins .t-comment")).to_have_text("# <b>")
    pictures = page.locator('.changed[data-path="logo.png"] img')
    expect(pictures.first).to_have_js_property("naturalWidth", 120)
    expect(pictures.last).to_have_js_property("naturalWidth", 160)
    page.get_by_text("1 path left out").click()
    expect(page.locator("#left-out li")).to_have_text("dist/ ignored")

    calc.locator("ins").click()
    page.keyboard.type("Why the tag?\n")
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Keep a test\n")
    expect(page.locator("#message")).to_have_value(
        "On calc.py:2\n> return a + b  # <b>\nWhy the tag?\n\nOn calc.py, removed line 2\n> return a - b\nKeep a test\n"
    )

    page.get_by_label("Changes of").select_option(label="Turn: Fix the sum")
    expect(page.get_by_role("link", name="Download a patch")).to_have_attribute("href", re.compile(r"turn=\d+"))
    button(page, "Revert old.txt").click()
    button(other, "Undo the revert of old.txt").wait_for()
    wait((tmp_path / "old.txt").exists)
    expect(other.locator("#activity > *")).to_have_count(0)

    button(page, "Rewind to before this message").last.click()
    dialog = page.get_by_role("dialog")
    effects = [
        "blue.png is restored · by a command",
        "calc.py is reverted · by a command +1 −1",
        "logo.png is reverted · by a command",
    ]
    expect(dialog.locator("li")).to_have_text(effects)
    button(dialog, "Rewind").click()
    for tab in (page, other):
        expect(tab.locator(".bubble")).to_have_text(["Hello"])
        expect(tab.locator(".remark")).to_have_text("3 files restored.")
    expect(page.locator("#changes-list")).to_contain_text("No changes")
    assert (tmp_path / "calc.py").read_bytes() == CALC
    assert_same_as_reloaded(other, session)
    page.get_by_text("removed messages").click()
    expect(page.locator(".rewound .answer").last).to_contain_text("Fixed.")

    button(page, "Undo the rewind").click()
    button(dialog, "Undo the rewind").click()
    for tab in (page, other):
        expect(tab.locator(".bubble")).to_have_text(["Hello", "Fix the sum"])
    expect(page.locator("#changes-total")).to_have_text("3 files +1 −1")
    assert b"a + b" in (tmp_path / "calc.py").read_bytes()


def test_a_rewind_merges_names_its_conflicts_and_leaves_what_is_unticked(page, shared_app, shared_provider, tmp_path):
    for name in ("merged", "clash"):
        (tmp_path / name).write_text("1\n2\n3\n4\n5\n")
    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script([write(name, "one\n2\n3\n4\n5\n") for name in ("merged", "clash", "gone", "kept")])
    session.ask("Work")
    mine = {"merged": "one\n2\n3\n4\nfive\n", "clash": "uno\n2\n3\n4\n5\n", "thesis": "mine"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)

    button(visit(page, session), "Rewind to before this message").click()
    dialog = page.get_by_role("dialog")
    stuck = "clash stays The same lines have been changed again since."
    expect(dialog.locator("li")).to_have_text(
        [stuck, "gone is removed −5", "kept is removed −5", "merged is reverted +1 −1"]
    )
    dialog.get_by_label("kept").uncheck()
    button(dialog, "Rewind").click()
    expect(page.locator(".remark")).to_have_text(
        "1 file restored and 1 removed. Not restored, because the same lines were changed again: clash. "
        "Left unchanged: kept."
    )
    assert texts(tmp_path) == mine | {"merged": "1\n2\n3\n4\nfive\n", "kept": "one\n2\n3\n4\n5\n"}


@pytest.mark.slow
def test_the_changes_follow_while_a_comment_is_open_and_a_revert_is_offered_once(
    page, shared_app, shared_provider, tmp_path
):
    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script([write("a.txt", "first\n"), write("b.txt", "second\n")])
    session.ask("Work")
    button(visit(page, session), "Show the changes").click()
    page.locator('.changed[data-path="a.txt"] ins').click()
    page.keyboard.type("Half a comment")
    shared_provider.script(write("c.txt"))
    session.ask("More")
    expect(page.locator("#changes-total")).to_contain_text("3 files")
    expect(page.locator("#changes-list").get_by_role("textbox")).to_have_value("Half a comment")

    page.get_by_label("Changes of").select_option(label="Turn: Work")
    expect(page.locator("#changes-total")).to_contain_text("2 files")
    button(page, "Remove b.txt").click()
    expect(page.locator('.changed[data-path="b.txt"]')).to_contain_text("Undone")
    expect(button(page, "Remove b.txt")).to_have_count(0)
    expect(page.locator(".reverted")).to_contain_text("You removed b.txt")
    button(page, "Undo the removal of b.txt").click()
    expect(page.locator(".reverted").last).to_contain_text("You brought back b.txt")


@pytest.mark.slow
def test_a_late_answer_to_a_rewind_leaves_a_newer_dialog_and_its_draft(page, shared_session):
    for text in ("First", "Second"):
        shared_session.ask(text)
    dialog, held = page.locator("#rewind"), hold_commands(page, "rewind")
    button(visit(page, shared_session), "Rewind to before this message").last.press("Enter")
    button(dialog, "Rewind").press("Enter")
    wait(lambda: page.title() and held)
    sent_form = dialog.locator("form").element_handle()
    page.keyboard.press("Escape")
    button(page, "Edit and resend").first.press("Enter")
    dialog.get_by_role("textbox").fill("First, reworded")

    held[0].continue_()
    wait(lambda: sent_form.get_attribute("aria-busy") is None)
    expect(page.locator(".bubble")).to_have_text(["First"])
    assert dialog.is_visible()
    button(visit(page, shared_session), "Edit and resend").press("Enter")
    expect(dialog.get_by_role("textbox")).to_have_value("First, reworded")


def test_a_half_typed_comment_outlasts_a_reload(page, shared_app, shared_provider, tmp_path):
    session = shared_app.session(workspace=str(tmp_path))
    shared_provider.script(write("a.txt", "first\n"))
    session.ask("Work")
    button(visit(page, session), "Show the changes").click()
    page.locator(".changed ins").click()
    page.keyboard.type("Half a comment")
    page.reload()
    expect(page.locator("#message")).to_have_value("On a.txt:1\n> first\nHalf a comment\n")


def test_a_phone_edits_and_resends_and_tries_another_model(phone, shared_session, shared_provider, problems):
    shared_provider.script(Fail(401, "Wrong key"), Say("First answer"), Say("Second answer"))
    shared_session.ask("A tpyo")
    dialog = phone.get_by_role("dialog")
    button(visit(phone, shared_session), "Another model…").tap()
    button(dialog, "Retry").tap()
    expect(phone.locator(".answer[data-seq] .prose")).to_have_text(["First answer"])
    shared_session.finished(2)

    button(phone, "Edit and resend").tap()
    expect(dialog.get_by_role("textbox")).to_have_value("A tpyo")
    dialog.get_by_role("textbox").fill("A typo")
    phone.keyboard.press("Escape")
    button(phone, "Edit and resend").press("Enter")  # A tap would be guarded: the button has appeared under the finger.
    expect(dialog.get_by_role("textbox")).to_have_value("A typo")
    button(dialog, "Send").tap()
    expect(phone.locator(".answer[data-seq] .prose")).to_have_text(["Second answer"])
    expect(phone.locator(".bubble")).to_have_text(["A typo"])
    assert "tpyo" not in shared_provider.requests[-1].text
    shared_session.finished(3)

    shared_provider.script([Say("Third answer"), Hold(release := threading.Event())])
    button(phone, "Try again with another model").tap()
    dialog.get_by_label("Model").select_option("openai-responses/m")
    button(dialog, "Retry").tap()
    expect(phone.locator(".draft")).to_have_text("Third answer")
    problems.allow("status of 409")
    button(phone, "Rewind to before this message").tap()
    expect(phone.locator(".toast")).to_contain_text("The session is working")
    release.set()
    assert data_of("assistant_message", shared_session.finished(4))[-1]["model"] == "openai-responses/m"
    expect(phone.locator(".bubble")).to_have_text(["A typo"])
