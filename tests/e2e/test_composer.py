import re
import resource
import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.pages import button, message_box, say, visit
from tests.support.provider import Call, Hold
from tests.support.server import Session, data_of
from tests.support.waiting import wait

HAND_OVER = """(box, [type, name]) => {
  const files = new DataTransfer();
  files.items.add(new File(["content of " + name], name));
  const init = { clipboardData: files, dataTransfer: files, bubbles: true, cancelable: true };
  box.dispatchEvent(type === "paste" ? new ClipboardEvent(type, init) : new DragEvent(type, init));
}"""
RETURN_TO_COMPOSER = """(text) => {
  document.dispatchEvent(new CustomEvent("moorage:returned", { detail: { text, files: [] }, cancelable: true }));
}"""


@pytest.fixture
def session(shared_session):
    return shared_session


@pytest.fixture
def chat(page, session):
    return visit(page, f"/s/{session.id}")


def texts(events):
    return [message["text"] for message in data_of("user_message", events)]


def opened_session(page, app):
    page.wait_for_url(re.compile(r"/s/\w+$"))  # Until it has loaded, keys may do nothing.
    return Session(app, page.url.rpartition("/")[2])


def test_the_first_message_makes_a_session_in_the_completed_workspace(page, shared_app, tmp_path):
    (tmp_path / "projects/harbour").mkdir(parents=True)
    (tmp_path / "notes.txt").write_text("mine")
    visit(page)
    field = page.get_by_role("combobox", name="Workspace", exact=True)
    field.fill(f"{tmp_path}/pro")
    expect(page.get_by_role("option", name="projects", selected=True)).to_be_visible()
    field.press("Tab")
    page.get_by_role("option", name="harbour").click()
    page.locator("#picker").set_input_files(tmp_path / "notes.txt")
    page.keyboard.type("Hello\n")
    session = opened_session(page, shared_app)
    [message] = data_of("user_message", session.finished())
    assert message["text"] == "Hello" and message["attachments"][0]["name"].endswith("-notes.txt")
    assert shared_app.get(session.path)["workspace"] == str(tmp_path / "projects/harbour")
    page.go_back()
    expect(message_box(page)).to_have_value("")
    field.click()
    expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text("harbour")


def test_after_a_failed_upload_the_first_message_still_goes_to_the_folder_shown(page, shared_app, tmp_path, problems):
    problems.allow_outage()
    visit(page).route("**/artifacts?name=second.txt", lambda route: route.abort(), times=1)
    for name in ("first.txt", "second.txt"):
        message_box(page).evaluate(HAND_OVER, ["paste", name])
    say(page, "Tidy up")
    expect(page.get_by_text("Not uploaded")).to_be_visible()
    page.get_by_role("combobox", name="Workspace", exact=True).fill(str(tmp_path))
    message_box(page).press("Enter")
    session = opened_session(page, shared_app)
    assert len(data_of("user_message", session.finished())[0]["attachments"]) == 2
    assert shared_app.get(session.path)["workspace"] == str(tmp_path)


def test_a_workspace_that_is_no_folder_is_named_and_the_text_stays(page, problems):
    problems.allow("status of 400")
    visit(page).get_by_role("combobox", name="Workspace", exact=True).fill("/no/such/folder")
    say(page, "Precious words")
    expect(page.get_by_text("'/no/such/folder' is not a folder")).to_be_visible()
    expect(message_box(page)).to_have_value("Precious words")


def test_enter_sends_but_not_with_shift_nor_to_confirm_a_composition(chat, session):
    box = message_box(chat)
    box.press("Enter")
    box.press_sequentially("one")
    box.press("Shift+Enter")
    box.press_sequentially("日本")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    box.press_sequentially("語\n")
    assert texts(session.finished()) == ["one\n日本語"]
    expect(box).to_have_value("")


def test_up_and_down_walk_through_earlier_prompts_and_back_to_the_draft(chat, session):
    for text in ("first", "two\nlines", "last", "last"):
        session.ask(text)
    box = message_box(chat)
    box.fill("draft")
    walk = [("Up", "last"), ("Up", "two\nlines"), ("Up", "first"), ("Up", "first")]
    for key, shown in [*walk, ("Down", "two\nlines"), ("Down", "last"), ("Down", "draft")]:
        box.press(f"Arrow{key}")
        expect(box).to_have_value(shown)
    box.fill("a\nb")
    box.press("ArrowUp")
    box.press("x")
    expect(box).to_have_value("ax\nb")


def test_a_draft_comes_back_after_an_earlier_prompt_is_changed_or_sent(chat, session):
    session.ask("first")
    box = message_box(chat)
    box.fill("my draft")
    box.press("ArrowUp")
    expect(box).to_have_value("first")
    chat.keyboard.type(" again")
    chat.reload()
    expect(box).to_have_value("first again")
    button(chat, "Restore it").click()
    expect(box).to_have_value("my draft")
    box.press("ArrowDown")
    expect(box).to_have_value("first again")
    box.press("Enter")
    expect(box).to_have_value("my draft")
    expect(button(chat, "Restore it")).to_be_hidden()
    assert texts(session.finished(2)) == ["first", "first again"]


@pytest.mark.slow
def test_each_tab_keeps_its_own_draft_and_a_closed_tab_leaves_its_draft_to_the_next(chat, session):
    def new_tab():
        return visit(chat.context.new_page(), f"/s/{session.id}")

    first = new_tab()
    message_box(first).fill("Precious")
    second = new_tab()
    message_box(first).fill("Precious words")
    expect(message_box(second)).to_have_value("Precious words")
    for turn, tab in enumerate((second, chat), 1):
        say(tab, "Something else")
        session.finished(turn)
    first.reload()
    expect(message_box(first)).to_have_value("Precious words")
    first.close()
    message_box(last := new_tab()).press("Enter")
    assert texts(session.finished(3))[-1] == "Precious words"
    expect(message_box(visit(last, last.url))).to_have_value("")


@pytest.mark.slow
def test_a_file_that_is_not_uploaded_yet_outlasts_the_page(page, shared_app):
    message_box(visit(page)).evaluate(HAND_OVER, ["paste", "early.txt"])
    wait(lambda: page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))"))
    visit(page, "/settings")
    expect(visit(page).get_by_role("list", name="Attachments")).to_contain_text("early.txt")
    button(page, "Send").click()
    session = opened_session(page, shared_app)
    [file] = data_of("user_message", session.finished())[0]["attachments"]
    assert shared_app.http.get(f"{session.path}/artifacts/{file['name']}").text == "content of early.txt"


def test_each_session_keeps_its_draft_with_its_files(chat, session, shared_app):
    message_box(chat).fill("half a thought")
    with chat.expect_response("**/artifacts?*"):
        message_box(chat).evaluate(HAND_OVER, ["paste", "kept.txt"])
    expect(chat.get_by_role("progressbar")).to_have_count(0)
    visit(chat, f"/s/{shared_app.session().id}")
    expect(message_box(chat)).to_have_value("")
    chat.go_back()
    expect(message_box(chat)).to_have_value("half a thought")
    expect(chat.get_by_role("list", name="Attachments")).to_contain_text("kept.txt")


def test_while_the_agent_works_one_steers_queues_pauses_and_stops(chat, session, shared_provider):
    expect(button(chat, "Stop")).to_be_hidden()
    go_on = threading.Event()
    shared_provider.script([Hold(go_on), Call("bash", command="true")], Hold(threading.Event()))
    say(chat, "Go")
    expect(chat.get_by_role("radio", name="Steer")).to_be_checked()
    say(chat, "Leftwards")
    say(chat, "b", "Alt+Enter")
    chat.get_by_role("radio", name="Queue").check()
    say(chat, "c")
    queued = data_of("message_queued", session.until("message_queued", 3))
    assert [each["delivery"] for each in queued] == ["steer", "follow_up", "follow_up"]
    button(chat, "Pause").click()
    session.until("paused")
    go_on.set()
    expect(chat.locator("#session-status")).to_have_text("Paused")
    button(chat.locator(".topbar"), "Resume").click()
    expect(chat.locator("#session-status")).to_have_text("Working")
    wait(lambda: "Leftwards" in shared_provider.requests[-1].text)
    button(chat, "Stop").click()
    assert data_of("turn_ended", session.finished())[0]["reason"] == "aborted"
    expect(button(chat, "Stop")).to_be_hidden()


@pytest.mark.slow
def test_a_message_sent_offline_is_pending_and_arrives_once(chat, session, problems):
    problems.allow_outage()
    chat.context.set_offline(True)
    say(chat, "From the tunnel")
    pending = chat.get_by_role("list", name="Not delivered yet")
    expect(pending).to_contain_text("From the tunnel")
    chat.context.set_offline(False)
    expect(pending).to_be_hidden()
    session.finished()
    visit(chat, f"/s/{session.id}")
    assert texts(session.ask("Next")) == ["Next"]
    assert texts(session.events()) == ["From the tunnel", "Next"]


@pytest.mark.slow
def test_a_message_that_cannot_be_stored_says_why_it_is_pending(chat, session, shared_app, problems):
    problems.allow("status of 503")
    pending = chat.get_by_role("list", name="Not delivered yet")
    room = resource.prlimit(shared_app.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    try:
        say(chat, "No room")
        expect(pending).to_contain_text(re.compile("No room.*The database is unavailable"))
    finally:
        resource.prlimit(shared_app.process.pid, resource.RLIMIT_FSIZE, room)
    assert texts(session.finished()) == ["No room"]
    expect(pending).to_be_hidden()


def test_a_refused_message_comes_back(chat, session, shared_app, problems):
    problems.allow("status of 404")
    with chat.expect_response("**/artifacts?*"):
        message_box(chat).evaluate(HAND_OVER, ["paste", "lost.txt"])
    next(shared_app.home.glob(f"sessions/{session.id}/artifacts/*")).unlink()
    say(chat, "Precious words")
    expect(chat.get_by_text("This session has no file named")).to_be_visible()
    expect(message_box(chat)).to_have_value("Precious words")
    button(chat, "Remove lost.txt").click()
    button(chat, "Send").click()
    assert texts(session.finished()) == ["Precious words"]


def test_files_are_pasted_dropped_and_picked(chat, session, shared_app, tmp_path):
    Image.new("RGB", (8, 8), "green").save(tmp_path / "unwanted.png")
    (tmp_path / "picked é.txt").touch()
    message_box(chat).evaluate(HAND_OVER, ["paste", "pasted.txt"])
    message_box(chat).evaluate(HAND_OVER, ["dragover", "dropped.txt"])
    expect(chat.get_by_text("Drop to attach")).to_be_visible()
    message_box(chat).evaluate(HAND_OVER, ["drop", "dropped.txt"])
    with chat.expect_file_chooser() as chooser:
        button(chat, "Attach files").click()
    chooser.value.set_files([tmp_path / "unwanted.png", tmp_path / "picked é.txt"])
    expect(chat.locator("#attached img")).to_be_visible()
    button(chat, "Remove unwanted.png").click()
    button(chat, "Send").click()
    names = [each["name"] for each in data_of("user_message", session.finished())[0]["attachments"]]
    assert [name.partition("-")[2] for name in names] == ["pasted.txt", "dropped.txt", "picked_é.txt"]
    assert (shared_app.home / "sessions" / session.id / "artifacts" / names[1]).read_text() == "content of dropped.txt"
    expect(chat.locator("#attached")).to_be_hidden()


def test_a_picture_outlasts_a_reload_and_reaches_the_model(chat, session, shared_provider, tmp_path):
    Image.new("RGB", (8, 8), "green").save(tmp_path / "buoy.png")
    with chat.expect_response("**/artifacts?*"):
        chat.locator("#picker").set_input_files(tmp_path / "buoy.png")
    expect(chat.get_by_role("progressbar")).to_have_count(0)
    chat.reload()
    expect(chat.locator("#attached img")).to_be_visible()
    button(chat, "Send").click()
    expect(chat.get_by_role("img", name="buoy.png")).to_have_js_property("naturalWidth", 8)
    session.finished()
    assert "data:image/png;base64," in shared_provider.requests[-1].text


def test_a_message_waits_for_its_upload_which_is_tried_again_if_it_failed(chat, session, problems):
    problems.allow_outage()
    held = []
    chat.route("**/artifacts?*", lambda route: held.append(route) if held else held.append(route.abort()))
    message_box(chat).evaluate(HAND_OVER, ["paste", "slow.txt"])
    expect(chat.get_by_text("Not uploaded")).to_be_visible()
    say(chat, "With a file")
    expect(chat.get_by_role("progressbar")).to_be_visible()
    wait(lambda: chat.title() and len(held) == 2)
    assert texts(session.events()) == []
    held[1].continue_()
    assert len(data_of("user_message", session.finished())[0]["attachments"]) == 1


def test_a_message_that_waits_for_its_upload_is_sent_as_it_was_written(chat, session):
    session.ask("An earlier prompt")
    uploads = []
    chat.route("**/artifacts?*", lambda route: uploads.append(route))
    message_box(chat).evaluate(HAND_OVER, ["paste", "slow.txt"])
    say(chat, "With a file")
    chat.keyboard.press("ArrowUp")
    chat.evaluate(RETURN_TO_COMPOSER, "Came back")
    expect(message_box(chat)).to_have_value("Came back\n\nWith a file")
    wait(lambda: chat.title() and uploads)
    uploads[0].continue_()
    assert texts(session.finished(2))[-1] == "With a file"
    expect(message_box(chat)).to_have_value("Came back")


def test_what_is_too_large_is_refused_before_it_is_sent(chat, session, tmp_path):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(50_000_001)
    chat.locator("#picker").set_input_files(tmp_path / "huge.bin")
    expect(chat.get_by_text("huge.bin is too large: the limit is 50 MB.")).to_be_visible()
    message_box(chat).evaluate("box => box.value = 'é\\u200b'.repeat(210_000)")
    message_box(chat).press("Enter")
    expect(chat.get_by_text("The message is over 1 MB.")).to_be_visible()
    assert message_box(chat).evaluate("box => box.value.length") == 420_000


def test_an_at_sign_completes_paths(chat, session, shared_app):
    (shared_app.workspace / "my docs").mkdir()
    for name in ("my docs/<plan>.md", "plan.log", "calc.py"):
        (shared_app.workspace / name).touch()
    (shared_app.workspace / ".gitignore").write_text("*.log")
    options = chat.get_by_role("listbox").get_by_role("option")
    chat.keyboard.type("Mail me@cal about @pla")
    expect(options).to_have_text(["<plan>.md my docs"])
    chat.keyboard.press("Tab")
    chat.keyboard.type("and @cal")
    expect(options).to_have_text(["calc.py"])
    chat.keyboard.press("Enter")
    chat.keyboard.type("@c")
    expect(options.first).to_be_visible()
    chat.keyboard.press("Escape")
    chat.keyboard.press("Enter")
    assert texts(session.finished()) == ['Mail me@cal about @"my docs/<plan>.md" and @calc.py @c']


def test_enter_sends_a_mention_that_matches_a_path_only_loosely(chat, session, shared_app):
    (shared_app.workspace / "project_helper_typing.py").touch()
    chat.keyboard.type("use @property")
    expect(chat.get_by_role("listbox").get_by_role("option")).to_have_text(["project_helper_typing.py"])
    chat.keyboard.press("Enter")
    assert texts(session.finished()) == ["use @property"]


def test_a_slash_lists_commands_and_a_path_is_still_a_message(chat, session, shared_app):
    options = chat.get_by_role("listbox").get_by_role("option")
    chat.keyboard.type("/p")
    expect(options.first).to_have_text(re.compile("/pin"))
    chat.keyboard.type("i")
    expect(options).to_have_text([re.compile("/pin")])
    chat.keyboard.press("Enter")
    wait(lambda: shared_app.get(session.path)["pinned"])
    chat.keyboard.type("/ren")
    chat.keyboard.press("Tab")
    chat.keyboard.type("My title\n")
    expect(chat).to_have_title("My title · Moorage")
    say(chat, "/etc/hosts is wrong")
    assert texts(session.finished()) == ["/etc/hosts is wrong"]


def test_the_words_after_a_command_are_used_or_stay_and_never_go_to_the_model(chat, session, shared_app):
    session.ask("Hello")
    say(chat, "/compact keep the\nfile names")
    [asked] = data_of("compaction_requested", session.until("compaction_requested"))
    assert asked["keep"] == "keep the\nfile names"
    say(chat, "/mode ask")
    wait(lambda: shared_app.get(session.path)["mode"] == "ask")
    for text, reason in (("/mode odd", "/mode takes one of: full,"), ("/delete old files", "takes no arguments")):
        say(chat, text)
        expect(chat.get_by_text(reason)).to_be_visible()
        expect(message_box(chat)).to_have_value(text)
    say(chat, "/search kettle")
    expect(chat.get_by_role("searchbox")).to_have_value("kettle")
    say(chat, "/new Another task")
    expect(chat).to_have_url("/")
    expect(message_box(chat)).to_have_value("Another task")
    assert texts(session.events()) == ["Hello"]


def test_an_exclamation_mark_runs_a_command_that_joins_the_conversation(page, shared_app, shared_provider):
    say(visit(page), "!echo $((6000 + 7))")
    session = opened_session(page, shared_app)
    assert data_of("job_ended", session.until("job_ended"))[0]["output"].strip() == "6007"
    message_box(page).press("ArrowUp")
    expect(message_box(page)).to_have_value("!echo $((6000 + 7))")
    say(page, "What was that?")
    session.finished()
    assert "6007" in shared_provider.requests[-1].text
