"""Tool calls and jobs."""

import re
import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.axe import serious_faults
from tests.support.conversation import assert_same_as_reloaded, say, visit
from tests.support.provider import Call, Fail, Hold, Say, Think
from tests.support.waiting import wait

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
def session(shared_app, tmp_path):
    (tmp_path / "calc.py").write_text("def half(n):\n    return n / 3\n")
    return shared_app.session(workspace=str(tmp_path))


def test_an_edit_is_one_line_that_opens_to_its_diff_and_links_to_the_file(page, session, shared_provider):
    shared_provider.script(Call("edit", path="calc.py", edits=[{"oldText": "/ 3", "newText": "/ 2"}]), Say("Done"))
    say(visit(page, session), "Fix it")
    call = page.locator(".call.done")
    expect(call).to_have_text("Edit calc.py +1 −1", use_inner_text=True)
    expect(call.get_by_role("link")).to_have_attribute("href", f"{session.path}/files/calc.py")
    expect(call.get_by_role("link")).to_have_attribute("data-path", "calc.py")
    call.locator("summary").click()
    expect(call.locator("del")).to_have_text("return n / 3")
    expect(call.locator("ins")).to_be_visible()


@pytest.mark.slow
def test_a_running_command_shows_its_last_lines_in_colour_also_to_a_late_tab(page, session, shared_provider, tmp_path):
    command = f"seq 50; printf '\\033[31mred\\033[0m\\n10%%\\r90%%'; {UNTIL_GO}; echo; echo finished"
    shared_provider.script(Call("bash", command=command), Say("Done"))
    say(visit(page, session), "Run")
    expect(page.locator("pre.live")).to_contain_text("90%")
    for tab in (page, visit(page.context.new_page(), session)):
        expect(tab.locator("pre.live")).to_have_text("43 44 45 46 47 48 49 50 red 90%")
        expect(tab.locator("pre.live .a-1")).to_have_text("red")
        expect(tab.locator(".call time")).to_have_text(re.compile(r"\d+ s"))
    page.locator(".call summary").click()
    (tmp_path / "go").touch()
    expect(page.locator(".call summary")).to_contain_text("exit 0")
    expect(page.locator("samp")).to_be_visible()
    expect(page.locator("samp")).to_contain_text("red 90% finished")
    expect(page.locator("pre.live")).to_have_count(0)


def test_a_large_result_is_fetched_when_it_is_opened_and_again_after_a_failure(
    page, session, shared_provider, problems
):
    problems.allow_outage()
    shared_provider.script(Call("bash", command="seq 5000"), Say("Done"))
    session.ask("Count")
    assert "4999" not in visit(page, session).locator("#thread").text_content()
    page.route("**/parts/**", lambda route: route.abort(), times=1)
    page.locator(".call summary").click()
    expect(page.locator(".call .body")).to_contain_class("unreachable")
    page.locator(".call summary").dblclick(delay=50)
    expect(page.locator("samp")).to_contain_text("4999")


@pytest.mark.slow
def test_a_run_of_calls_folds_across_answers_as_it_grows(page, session, shared_provider):
    go_on = threading.Event()
    read = Call("read", path="calc.py")
    shared_provider.script(
        [Say("Looking."), read, read],
        [Think("More."), Call("bash", command="false")],
        Call("find", pattern="*.py"),
        Call("grep", pattern="half"),
        [Hold(go_on), Say("Found it."), read],
        Say("Done."),
    )
    say(visit(page, session), "Look")
    run = page.locator(".run")
    expect(run).to_have_text("5 tool calls Read ×2, Shell, Find, Search 1 failed")
    expect(page.locator(".step:visible")).to_have_attribute("data-tool", "Search")
    assert_same_as_reloaded(page, session)
    go_on.set()
    expect(page.locator("#activity")).to_be_empty()
    expect(page.locator(".step:visible")).to_have_attribute("data-tool", "Read")
    assert_same_as_reloaded(page, session)
    run.click()
    expect(page.locator(".step:visible")).to_have_count(7)
    run.click()
    expect(page.locator(".step:visible")).to_have_count(1)


def test_a_call_that_is_open_stays_in_view_when_its_run_folds(page, session, shared_provider):
    go_on = threading.Event()
    shared_provider.script(Call("read", path="calc.py"), [Hold(go_on), *[Call("find", pattern="*")] * 4], Say("Done"))
    say(visit(page, session), "Look")
    page.locator(".call.done summary").click()
    page.get_by_role("textbox", name="Message", exact=True).focus()
    go_on.set()
    expect(page.locator("#activity")).to_be_empty()
    expect(page.locator(".run")).to_contain_text("5 tool calls")
    expect(page.locator(".step:visible")).to_contain_text("return n / 3")


def test_a_picture_shows_without_a_click(page, session, shared_provider, tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "dot.png")
    shared_provider.script(Call("read", path="dot.png"), Say("A dot."))
    say(visit(page, session), "Look")
    picture = page.get_by_role("img", name="dot.png")
    expect(picture).to_be_visible()
    expect(picture).to_have_js_property("naturalWidth", 40)


@pytest.mark.slow
def test_a_job_is_listed_with_its_output_until_it_is_ended(page, session, shared_provider):
    shared_provider.script(Call("bash", command="echo serving; sleep 300", background=True), Say("Started."))
    say(visit(page, session), "Serve")
    page.locator("#dock summary").click()
    expect(page.locator("#dock pre")).to_have_text("serving")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="All output").click()
    expect(opened.value.locator("body")).to_have_text("serving")
    expect(page.locator("#activity")).to_be_empty()
    page.get_by_role("button", name="End job").click()
    expect(page.locator(".job summary")).to_have_text("Job ended echo serving; sleep 300 · stopped")
    expect(page.locator("#dock")).to_be_hidden()
    assert_same_as_reloaded(page, session)


@pytest.mark.slow
def test_the_persons_own_command_shows_its_output_where_it_was_typed(page, session, tmp_path):
    say(visit(page, session), f"!echo one; {UNTIL_GO}; echo two")
    expect(page.locator(".job pre")).to_have_text("one")
    say(page, "Meanwhile")
    expect(page.locator("footer.charge")).to_be_visible()
    (tmp_path / "go").touch()
    expect(page.locator(".job samp")).to_have_text("one two")
    expect(page.locator(".job + .prompt")).to_have_text("Meanwhile")
    assert_same_as_reloaded(page, session)


def test_a_session_starts_with_its_resources(page, session, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Be brief.")
    visit(page, session).locator("#resources summary").click()
    expect(page.get_by_text("No messages yet")).to_be_visible()
    say(page, "Hello")
    expect(page.locator("#resources").get_by_role("link", name="AGENTS.md")).to_be_visible()
    expect(page.locator("#resources dl")).to_contain_text(re.compile(f"{tmp_path}.*bash", re.DOTALL))
    expect(page.get_by_text("No messages yet")).to_have_count(0)


@pytest.mark.slow
def test_every_kind_of_row_is_accessible_in_both_themes_and_fits_a_phone(phone, session, shared_provider):
    colours = "".join(f"\\033[3{number}mcolour " for number in range(8))
    code = "```python\n@deco\ndef f(a: int):  # note\n    return 'text', 1" + ", wide" * 30 + "\n```"
    table = "|a|b|\n|-|-:|\n|" + "wide" * 40 + "|2|"
    shared_provider.script(
        [Think("Hm."), Call("read", path="calc.py"), Call("bash", command=f"printf '{colours}'; false"), Call("nope")],
        Call("edit", path="calc.py", edits=[{"oldText": "n / 3", "newText": "int(n / 2)  # 'fixed'"}]),
        Say(f"# Title\n\n[link](https://example.com) `calc.py`\n\n- [x] a\n- [ ] b\n\n> c\n\n{code}\n\n{table}"),
        Fail(401, "Wrong key"),
        [Call("bash", command="sleep 300", background=True), Call("ask", question="Which?", choices=["A", "B"])],
    )
    session.ask("x" * 300)
    session.ask("Again")
    session.send("prompt", text="Ask")
    session.until("question")
    session.send("follow_up", text="Later " * 50)
    visit(phone, session).locator(".run").click()
    phone.evaluate("document.querySelectorAll('details').forEach((it) => (it.open = true))")
    expect(phone.get_by_role("textbox", name="The waiting message")).to_be_visible()
    assert phone.evaluate("[scroller.scrollWidth, document.documentElement.scrollWidth].every((it) => it <= 390)")
    phone.set_viewport_size({"width": 390, "height": 3000})
    assert serious_faults(phone) == []
    session.send("abort")


@pytest.mark.slow
def test_the_middle_of_a_long_output_is_found_and_its_row_links_to_the_whole(page, session, shared_provider):
    command = "seq 200000; printf '\\033[31mquok%s\\n' ka; seq 200000"
    shared_provider.script(Call("bash", command=command), Say("Done"))
    session.ask("Count")
    [found] = wait(lambda: session.app.get("/api/sessions", q="quokka")["sessions"])
    page.goto(f"/s/{session.id}?at={found['hit']['seq']}&mark=quokka")
    address = page.get_by_role("link", name="Open the whole output").get_attribute("href")
    numbers = "".join(f"{number}\n" for number in range(1, 200_001))
    assert session.app.http.get(address).text == f"{numbers}quokka\n{numbers}"


@pytest.mark.slow
def test_calls_that_stop_kept_from_running_have_not_failed(page, session, shared_provider):
    shared_provider.script([Call("bash", command=UNTIL_GO), *(Call("write", path=name, content="") for name in "abc")])
    say(visit(page, session), "Go")
    expect(page.locator(".call.running")).to_be_visible()
    session.send("abort")
    expect(page.locator(".run")).to_contain_text("3 skipped")
    expect(page.locator(".call.skipped .facts")).to_contain_text(["not run"] * 3)
