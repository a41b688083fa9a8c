"""Each kind of preview, and what a hostile file cannot do in one."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import Site
from tests.support.files import body, browse, entry, panel, write_pdf, write_picture, write_sound
from tests.support.pages import button
from tests.support.provider import Call

RECORD_A_VIDEO = """async () => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm;codecs=vp8" });
  const pen = canvas.getContext("2d");
  const painting = setInterval(() => pen.fillRect(Math.random() * 64, 0, 9, 9), 20);
  const parts = [];
  recorder.start(100);
  await new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => data.size && parts.push(data) === 3 && recorder.stop();
    recorder.onstop = resolve;
  });
  clearInterval(painting);
  return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""
PRYING = """<p>off</p><script type="module">
  import { word } from "./word.js";
  const attempts = [
    () => parent.document.title,
    () => document.cookie,
    () => localStorage.length,
    () => fetch("/api/sessions", { method: "POST", mode: "no-cors", credentials: "include" }),
    () => fetch("ELSEWHERE", { method: "POST", mode: "no-cors", body: "{}" }),
    () => Object.assign(new Image(), { src: "FILES/a.png" }).decode(),
  ];
  const ends = await Promise.allSettled(attempts.map(async (attempt) => attempt()));
  document.querySelector("p").textContent = `${word}: ${ends.map(({ status }) => status).join(" ")}`;
</script>"""


@pytest.fixture
def session(shared_app, tmp_path):
    return shared_app.session(workspace=str(tmp_path))


def test_markdown_has_its_own_pictures_and_links_and_loads_nothing_remote(page, session, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_text(
        "# Title\r\n\r\nOne\r\nline. [Code](../calc.py#L2) ![Near](my%20shot.png) ![Far](https://far.invalid/x.png)",
        encoding="utf-8-sig",
    )
    (tmp_path / "calc.py").write_text("one\ntwo\n")
    write_picture(tmp_path / "docs/my shot.png")
    document = browse(page, session, "docs", "a.md")
    expect(document.get_by_role("heading", name="Title")).to_be_visible()
    expect(document.locator("img")).to_have_js_property("naturalWidth", 320)
    expect(document.locator("br")).to_have_count(0)
    button(panel(page), "Source").click()
    expect(document.locator("[data-n='1']")).to_have_text("# Title")
    button(panel(page), "Source").click()
    document.get_by_role("link", name="Code").click()
    expect(document.locator(".marked")).to_have_text("two")


def test_a_csv_is_a_table(page, session, tmp_path):
    (tmp_path / "a.csv").write_bytes('\ufeffCity;Sum\r\nKöln;1,5\r\n"<b>two\nlines"\r\n'.encode())
    table = browse(page, session, "a.csv")
    expect(table.locator("thead th")).to_have_text(["City", "Sum"])
    expect(table.locator("tbody td")).to_have_text(["Köln", "1,5", "<b>two lines", ""])


@pytest.mark.slow
def test_a_picture_is_shown_anew_when_it_changes(page, shared_provider, session, tmp_path):
    write_picture(tmp_path / "a.png")
    write_picture(tmp_path / "b.png", (4000, 100))
    picture = browse(page, session, "a.png").get_by_role("img")
    expect(picture).to_have_js_property("naturalWidth", 320)
    shared_provider.script(Call("bash", command="cp b.png a.png"))
    session.ask("Go")
    expect(picture).to_have_js_property("naturalWidth", 4000)
    assert picture.bounding_box()["width"] < panel(page).bounding_box()["width"]


@pytest.mark.slow
def test_a_pdf_shows_its_pages_on_a_phone(phone, session, tmp_path):
    write_pdf(tmp_path / "a.pdf")
    pages = browse(phone, session, "a.pdf").get_by_role("img")
    expect(pages).to_have_count(2)
    expect(pages.last).to_have_js_property("naturalWidth", 1400)


@pytest.mark.slow
def test_sound_and_video_play_from_ranges(page, session, tmp_path):
    write_sound(tmp_path / "a.wav", 600)
    (tmp_path / "a.webm").write_bytes(bytes(page.evaluate(RECORD_A_VIDEO)))
    with page.expect_response("**/api/**/a.wav*") as answer:
        sound = browse(page, session, "a.wav").locator("audio")
    expect(sound).to_have_js_property("duration", 600)
    sound.evaluate("sound => new Promise(done => Object.assign(sound, { onseeked: done, currentTime: 590 }))")
    assert answer.value.status == 206 and sound.evaluate("sound => sound.currentTime") == 590
    button(panel(page), "Up").click()
    entry(page, "a.webm").click()
    expect(body(page).locator("video")).to_have_js_property("videoWidth", 64)


@pytest.mark.parametrize(("name", "words"), [("a.bin", "binary"), ("a.png", "cannot show"), ("a.pdf", "damaged")])
@pytest.mark.slow
def test_what_cannot_be_shown_says_why_and_can_be_downloaded(page, session, tmp_path, name, words):
    (tmp_path / name).write_bytes(b"\0\1\2")
    expect(browse(page, session, name).get_by_text(words)).to_be_visible()
    with page.expect_download() as download:
        body(page).get_by_role("link", name="Download 3 B").click()
    assert download.value.suggested_filename == name and Path(download.value.path()).read_bytes() == b"\0\1\2"


@pytest.mark.slow
def test_a_page_gets_its_own_parts_and_reloads_only_when_one_changes(page, shared_provider, session, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/a.html").write_text('<link rel="stylesheet" href="../a.css"><img src="a.png"><input>')
    (tmp_path / "a.css").write_text("input { color: #f00 }")
    write_picture(tmp_path / "site/a.png")
    frame = browse(page, session, "site", "a.html").frame_locator("iframe")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 320)
    expect(frame.locator("input")).to_have_css("color", "rgb(255, 0, 0)")
    frame.locator("input").fill("kept")
    with page.expect_response("**/a.html?known=") as refresh:
        session.ask("Change nothing")
    refresh.value.body()
    expect(frame.locator("input")).to_have_value("kept")
    shared_provider.script(Call("write", path="a.css", content="input { color: #00f }"))
    session.ask("Go")
    expect(frame.locator("input")).to_have_css("color", "rgb(0, 0, 255)")
    button(panel(page), "Source").click()
    expect(body(page)).to_contain_text("<input>")


def test_a_page_s_scripts_run_when_asked_and_reach_nothing(page, problems, session, tmp_path):
    problems.allow("Blocked script|Content Security Policy|Refused to connect|status of 401|ERR_BLOCKED")
    with Site() as elsewhere:
        address = elsewhere.page("/ok")
        (tmp_path / "a.html").write_text(PRYING.replace("ELSEWHERE", address).replace("FILES", f"{session.path}/files"))
        (tmp_path / "word.js").write_text('export const word = "on"')
        write_picture(tmp_path / "a.png")
        said = browse(page, session, "a.html").frame_locator("iframe").locator("p")
        expect(said).to_have_text("off")
        button(panel(page), "Run them").click()
        expect(said).to_have_text("on:" + " rejected" * 6)
        assert elsewhere.visits == []


def test_a_picture_and_a_sound_work_in_a_tab_of_their_own(page, problems, session, tmp_path):
    problems.allow("favicon|status of 40[14]|Blocked script")
    write_picture(tmp_path / "a.png")
    write_sound(tmp_path / "a.wav", 2)
    page.goto(f"{session.path}/files/a.png")
    expect(page.locator("img")).to_have_js_property("naturalWidth", 320)
    page.goto(f"{session.path}/files/a.wav")
    expect(page.locator("video")).to_have_js_property("duration", 2)


@pytest.mark.parametrize("name", ["a.html", "a.svg", "a.xml"])
def test_a_file_in_a_tab_of_its_own_runs_nothing(page, problems, session, tmp_path, name):
    problems.allow("Blocked script|status of 401")
    script = '<script>document.querySelector("svg").id = "ran"</script>'
    (tmp_path / name).write_text(f'<svg xmlns="http://www.w3.org/2000/svg" id="still">{script}</svg>')
    page.goto(f"{session.path}/files/{name}")
    expect(page.locator("svg")).to_be_attached()
    assert page.evaluate("[origin, document.querySelector('svg').id]") == ["null", "still"]
