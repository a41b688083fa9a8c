"""The files panel: opening it, browsing, keeping up with the agent, and uploading."""

import gzip
import os
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from broker.models.providers.built_in import TOUR_MODEL
from broker.workspaces.files import zip_stream
from tests.support.axe import serious_faults
from tests.support.files import body, browse, entry, names, panel, write_pdf, write_picture
from tests.support.pages import button, message_box, visit
from tests.support.provider import Call, Say
from tests.support.waiting import wait
from web.site import STATIC_FOLDER

SCROLLED = "body => body.scrollTop"
DROP = """(body, type) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["dropped"], "50% #1?.txt"));
  body.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def session(shared_app, work):
    return shared_app.session(workspace=str(work))


def pick(page, *files):
    with page.expect_file_chooser() as chooser:
        button(panel(page), "Upload").click()
    chooser.value.set_files(files)


def test_the_panel_is_closed_until_asked_for_and_comes_back_as_it_was_left(page, session, work):
    (work / "a.txt").write_text("hello")
    expect(panel(visit(page, f"/s/{session.id}"))).to_be_hidden()
    message_box(page).press_sequentially("/files")
    message_box(page).press("Enter")
    entry(page, "a.txt").click()
    expect(body(page)).to_have_text("hello")
    edge = page.get_by_role("separator", name="Width of the panel")
    edge.hover()
    page.mouse.down()
    page.mouse.move(720, 400)
    page.mouse.up()
    edge.press("ArrowRight")
    page.reload()
    expect(body(page)).to_have_text("hello")
    assert panel(page).bounding_box()["width"] == pytest.approx(1440 * 0.48, abs=1)
    button(page, "Close the panel").press("Enter")
    expect(button(page, "Show the files")).to_be_focused()


def test_folders_come_first_and_the_keyboard_finds_its_way_back(page, session, work):
    (work / "zoo/a/b/c").mkdir(parents=True)
    for name in ("b10", "B2", "a <b>", "caf\udce9", "new\nline"):
        (work / name).write_bytes(os.fsencode(name).hex().encode())
    browse(page, session)
    expect(names(page)).to_have_text(["zoo", "a <b>", "B2", "b10", "caf\ufffd", "new\ufffdline"])
    entry(page, "b10").press("ArrowDown")
    page.keyboard.press("Enter")
    expect(body(page)).to_have_text("636166e9")
    button(panel(page), "Up").press("Enter")
    expect(entry(page, "caf\ufffd")).to_be_focused()
    for name in ("zoo", "a", "b", "c"):
        entry(page, name).click()
    expect(body(page)).to_contain_text("This folder is empty")
    button(panel(page).get_by_role("navigation"), "a").click()
    expect(names(page)).to_have_text(["b"])


@pytest.mark.slow
def test_a_long_folder_has_pages(page, session, work):
    for number in range(1, 1002):
        (work / f"frame-{number}").touch()
    browse(page, session)
    button(panel(page), "Next").click()
    expect(panel(page)).to_contain_text("Entries 501–1,000 of 1,001")
    button(panel(page), "Last").click()
    expect(names(page)).to_have_text(["frame-1001"])


def test_paths_in_answers_and_tool_lines_open_there(page, shared_provider, session, work):
    (work / "calc.py").write_text("".join(f"def f{number}(): pass\n" for number in range(1, 3001)))
    (work / "notes.txt").write_text("noted")
    shared_provider.script(Call("read", path="notes.txt"), Say("See `calc.py:2500`, `gone.py` and `../other/a.py`."))
    session.ask("Go")
    visit(page, f"/s/{session.id}").get_by_role("link", name="calc.py:2500").click()
    marked = body(page).locator(".marked")
    expect(marked).to_have_text("def f2500(): pass")
    expect(marked).to_be_in_viewport()
    expect(marked.locator(".t-keyword").first).to_have_text("def")
    for link, words in {"notes.txt": "noted", "gone.py": "Not found", "../other/a.py": "MOORAGE_FILE_ROOTS"}.items():
        page.get_by_role("link", name=link).click()
        expect(body(page)).to_contain_text(words)
    assert len(page.context.pages) == 1


@pytest.mark.slow
def test_the_view_follows_the_agent_and_keeps_the_place(page, shared_provider, session, work):
    for number in range(100):
        (work / f"{number}.txt").write_text("".join(f"line {line}\n" for line in range(200)))

    def agent_runs(command):
        shared_provider.script(Call("bash", command=command))
        session.ask("Go")

    browse(page, session)
    entry(page, "70.txt").focus()
    place = entry(page, "70.txt").bounding_box()
    agent_runs("touch 0-new.txt 999.txt")
    expect(entry(page, "999.txt")).to_be_attached()
    expect(entry(page, "70.txt")).to_be_focused()
    assert entry(page, "70.txt").bounding_box() == place
    page.keyboard.press("Enter")
    body(page).get_by_text("line 150").scroll_into_view_if_needed()
    scrolled = body(page).evaluate(SCROLLED)
    agent_runs("sed -i 's/line 150/changed/' 70.txt")
    expect(body(page).get_by_text("changed")).to_be_in_viewport()
    assert body(page).evaluate(SCROLLED) == scrolled > 0
    agent_runs("rm 70.txt")
    expect(body(page)).to_contain_text("Not found")
    button(panel(page), "Up").click()
    expect(entry(page, "71.txt")).to_be_in_viewport()


def test_a_view_that_could_not_load_says_so_and_can_be_tried_again(page, problems, session, work):
    problems.allow_outage()
    (work / "a.txt").write_text("hello")
    browse(page, session)
    page.route("**/files/a.txt", lambda route: route.abort())
    entry(page, "a.txt").click()
    expect(panel(page).get_by_role("alert")).to_contain_text("cannot be reached")
    retry = button(panel(page).get_by_role("alert"), "Try again").element_handle()  # A refresh may hide it first.
    page.route("**/files/a.txt", lambda route: route.continue_())
    retry.dispatch_event("click")
    expect(body(page)).to_have_text("hello")
    expect(panel(page).get_by_role("alert")).to_be_hidden()


@pytest.mark.slow
def test_artifacts_and_roots_are_places_too_also_under_a_sub_path(unstarted, new_page, tmp_path):
    (tmp_path / "Data").mkdir()
    (tmp_path / "Data/a.html").write_text("<p>From a root")
    write_picture(tmp_path / "shot.png")
    unstarted.env |= {"MOORAGE_FILE_ROOTS": str(tmp_path / "Data"), "MOORAGE_PUBLIC_URL": f"{unstarted.url}/moor"}
    app = unstarted.start()
    session, page = app.session(), new_page(app, base_url=f"{app.url}/moor/")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    saved = app.http.post(f"{session.path}/artifacts?name=shot.png", content=(tmp_path / "shot.png").read_bytes())
    session.ask("Look", attachments=[saved.json()["name"]])
    visit(page, f"s/{session.id}").get_by_role("link", name="shot.png").click()
    expect(body(page).get_by_role("img")).to_have_js_property("naturalWidth", 320)
    button(panel(page), "Up").click()
    expect(names(page)).to_have_text(["shot.png"])
    expect(button(panel(page), "Upload")).to_have_count(0)
    button(panel(page), "Data").click()
    entry(page, "a.html").click()
    expect(page.frame_locator("iframe").locator("p")).to_have_text("From a root")
    assert all(url.startswith(f"{app.url}/moor/") for url in asked)


def test_the_tour_s_scratch_folder_is_a_workspace_like_any(page, shared_app):
    session = shared_app.session(model=TOUR_MODEL)
    Path(shared_app.get(session.path)["workspace"], "a.txt").write_text("hello")
    expect(browse(page, session, "a.txt")).to_have_text("hello")


def test_picked_and_dropped_files_go_into_the_shown_folder(page, session, work, tmp_path):
    (work / "sub").mkdir()
    for name in ("é 1.txt", "empty"):
        (tmp_path / name).write_text(name[5:])
    expect(browse(page, session, "sub")).to_contain_text("This folder is empty")
    pick(page, tmp_path / "é 1.txt", tmp_path / "empty")
    body(page).evaluate(DROP, "dragover")
    expect(page.get_by_text("Upload to sub")).to_be_visible()
    body(page).evaluate(DROP, "drop")
    expect(names(page)).to_have_text(["50% #1?.txt", "empty", "é 1.txt"])
    assert sorted(file.read_text() for file in (work / "sub").iterdir()) == ["", "dropped", "xt"]
    expect(page.locator("#uploads li, #attached > *")).to_have_count(0)


@pytest.mark.slow
def test_a_name_that_is_taken_is_the_person_s_choice(page, problems, session, work, tmp_path):
    problems.allow("status of 409")
    (work / "a.bin").write_text("old")
    (tmp_path / "a.bin").write_bytes(new := os.urandom(20_000_000))
    browse(page, session)
    pick(page, tmp_path / "a.bin")
    button(panel(page), "Keep both").click()
    expect(names(page)).to_have_text(["a (2).bin", "a.bin"])
    assert (work / "a.bin").read_text() == "old"
    pick(page, tmp_path / "a.bin")
    button(panel(page), "Replace").click()
    wait(lambda: (work / "a.bin").read_bytes() == new)


def test_an_upload_shows_its_progress_and_one_too_large_is_never_sent(page, problems, session, work, tmp_path):
    problems.allow_outage()
    (tmp_path / "slow").write_bytes(bytes(40_000_000))
    (tmp_path / "huge").write_bytes(bytes(50_000_001))
    browse(page, session)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 300_000}
    network.send("Network.emulateNetworkConditions", slow)
    pick(page, tmp_path / "slow", tmp_path / "huge")
    expect(panel(page).get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d"))
    button(panel(page), "Cancel this upload").first.click()
    expect(page.locator("#uploads li")).to_contain_text(["Too large: the limit is 50 MB."])
    assert os.listdir(work) == []


@pytest.mark.slow
def test_a_folder_is_downloaded_or_the_reason_is_given(page, problems, session, work):
    problems.allow("status of 413")
    (work / "sub").mkdir()
    (work / "sub/a.txt").write_text("hello")
    with (work / "huge").open("wb") as sparse:
        sparse.truncate(zip_stream.MAX_BYTES + 1)
    browse(page, session)
    button(page, "Download this folder").click()
    expect(page.locator(".toast")).to_contain_text("download the folders inside it")
    entry(page, "sub").press("Enter")
    expect(names(page)).to_have_text(["a.txt"])
    with page.expect_download() as download:
        button(page, "Download this folder").press("Enter")
    assert download.value.suggested_filename == "sub.zip"
    assert zipfile.ZipFile(download.value.path()).read("sub/a.txt") == b"hello"


@pytest.mark.slow
def test_the_view_follows_a_revert_and_a_rewind(page, shared_provider, session):
    shared_provider.script(Call("bash", command="echo a > a.txt; echo b > b.txt"))
    session.ask("Work")
    browse(page, session)
    expect(names(page)).to_have_text(["a.txt", "b.txt"])
    prompt = next(event["seq"] for event in session.events() if event["type"] == "user_message")
    session.send("revert", seq=prompt, path="a.txt")
    expect(names(page)).to_have_text(["b.txt"])
    session.send("rewind", seq=prompt, files=True)
    expect(body(page)).to_contain_text("This folder is empty")


def test_a_picture_shows_or_says_why_not_in_the_page_and_the_export(page, problems, shared_provider, session, work):
    problems.allow("status of 40[034]")
    for path in (work / "chart 1.png", work / "scan.tif", work.parent / "outside.png"):
        write_picture(path)
    (work / "plot.svg").write_text('<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg" width="320"/>')
    (work / "keys.png").write_text("KEY=private")
    named = ["<chart 1.png>", "scan.tif", "plot.svg", "../outside.png", "gone.png", "keys.png"]
    shared_provider.script(Call("read", path="scan.tif"), Say(" ".join(f"![<b>]({name})" for name in named)))
    session.ask("Show them")

    def check(place):
        expect(place.locator(".no-picture")).to_contain_text(["outside the workspace", "no such file", "damaged"])
        expect(place.locator(".no-picture").first).to_contain_text("<b>")
        expect(place.locator("img")).to_have_count(4)
        for picture in place.locator("img").all():
            expect(picture).to_have_js_property("naturalWidth", 320)

    expect(browse(page, session, "scan.tif").locator("img")).to_have_js_property("naturalWidth", 320)
    check(page.locator("#thread"))
    exported = session.app.http.get(f"{session.path}/export?format=html").text
    page.goto("about:blank")
    page.set_content(exported)
    check(page)


def test_a_picture_whose_request_failed_once_is_not_called_damaged(page, problems, shared_provider, session, work):
    problems.allow_outage()
    write_picture(work / "chart.png")
    shared_provider.script(Say("![Chart](chart.png)"))
    session.ask("Show it")
    page.route(re.compile("chart.png"), lambda route: route.abort(), times=1)
    page.goto(f"/s/{session.id}")
    expect(page.locator("#thread img")).to_have_js_property("naturalWidth", 320)


@pytest.mark.slow
def test_under_a_sub_path_a_picture_gives_its_own_reason(unstarted, provider, new_page, problems):
    problems.allow("status of 404")
    url = unstarted.env["MOORAGE_PUBLIC_URL"] = f"{unstarted.url}/moor"
    session = unstarted.start().session()
    provider.script(Say("![Chart](gone.png)"))
    session.ask("Show it")
    page = visit(new_page(unstarted, base_url=url), f"{url}/s/{session.id}")
    expect(page.locator(".no-picture")).to_contain_text("no such file")


def test_on_a_phone_the_panel_is_the_whole_screen(phone, session, work):
    (work / "wide.py").write_text("x" * 400)
    expect(browse(phone, session, "wide.py")).to_contain_text("xxx")
    assert panel(phone).bounding_box() == {"x": 0, "y": 0, "width": 390, "height": 844}
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    expect(phone.locator("main")).to_have_js_property("inert", True)
    phone.keyboard.press("Escape")
    expect(panel(phone)).to_be_hidden()
    message_box(phone).fill("Back again")


@pytest.mark.slow
def test_axe_finds_nothing_serious_in_the_panel(page, problems, session, work):
    problems.allow("status of 409")
    texts = {"a.py": "# é\ndef f(): 1\n" * 1500, "a.md": "# A\n[b](a.py)", "a.csv": "T\n,b\n1,2", "a.bin": "\0"}
    for name, text in texts.items():
        (work / name).write_text(text, encoding="latin-1")
    write_pdf(work / "a.pdf")

    def check():
        # Axe walks even the lines that it is told to leave out.
        body(page).locator("[data-n]:nth-child(n+80)").evaluate_all("lines => lines.forEach((it) => it.remove())")
        assert serious_faults(page, include=["#panel"], exclude=["[data-n]:nth-child(n+9)"]) == []

    browse(page, session)
    pick(page, work / "a.md")
    expect(button(panel(page), "Replace")).to_be_visible()
    check()
    for name in (*texts, "a.pdf"):
        entry(page, name).click()
        expect(body(page)).to_have_accessible_name(name)
        check()
        button(panel(page), "Up").click()


def test_the_panel_adds_under_7_kb_to_the_page():
    files = [STATIC_FOLDER / "css/files.css", *(STATIC_FOLDER / "js/files").iterdir()]
    files += [STATIC_FOLDER / "js/panel/refresh.js", STATIC_FOLDER / "js/frame/upload.js"]
    assert sum(len(gzip.compress(file.read_bytes())) for file in files) < 7000
